"""Every setting with its default, and how configs are found, overridden and stored.

The defaults are the paper's EgoACO R2D-34. `HeadSettings`, `ViewSettings` and `Stage` hold the rest of them.
"""

import ast
import dataclasses
import difflib
import importlib.resources
import math
import re
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ml_collections import ConfigDict

from egoaco_jax.data.views import ViewSettings
from egoaco_jax.errors import UserError
from egoaco_jax.files import on_disk
from egoaco_jax.models import FAMILIES, HeadSettings
from egoaco_jax.plugins import load_installed_plugins
from egoaco_jax.vocabulary import PAIR_TASKS

_SHIPPED = Path(str(importlib.resources.files("egoaco_jax.configs")))
_LISTS_OF_TEXT = ("trains", "losses", "init_from")
Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    # A weight trains if one of these globs matches a run of its path's parts. With any backbone, "@branches"
    # is the stages that the branches copy, and "@trunk_top" the last one that they share.
    trains: tuple[str, ...]
    epochs: float
    learning_rate: float
    optimizer: str = "sgd"  # or "adam"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    schedule: str = "cosine"  # or "step": × decay at each milestone; or "exponential": × decay each epoch
    milestones: tuple[float, ...] = ()
    decay: float = 0.1
    losses: tuple[str, ...] = PAIR_TASKS
    model: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # head settings for this stage alone

    def tasks(self, available: tuple[str, ...]) -> tuple[str, ...]:
        """The tasks that it trains. Single labels have just one, whatever `losses` says."""
        return tuple(task for task in self.losses if task in available) or available


def stage(name: str, trains: tuple[str, ...], epochs: float, learning_rate: float, **rest: Any) -> ConfigDict:
    return ConfigDict(dataclasses.asdict(Stage(name, trains, float(epochs), learning_rate, **rest)))


def default_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0
    config.batch_size = 32  # over all devices and hosts
    config.stages = (
        stage("head", ("head",), 60, 1e-2),
        stage("conv5", ("head", "@branches"), 60, 1e-2),
        stage("conv4", ("head", "@branches", "@trunk_top"), 30, 1e-4),
    )
    config.learning_rate_scale = 1.0  # multiplies every stage's rate
    config.warmup_epochs = 0.0  # at the start of every stage
    config.init_from = ()  # runs or exports to fine-tune; the first that has a weight gives it
    config.needs_init_from = ""  # what a recipe expects there, if it cannot do without
    config.cached_views = 0  # if set, the frozen layers' output is stored for this many views of each clip

    config.model = ConfigDict(dataclasses.asdict(HeadSettings()))
    config.model.family = "egoaco"
    config.model.backbone = "resnet34"
    config.model.weights = "published"  # or a .safetensors or .pth file, or "random"
    config.model.dictionary_size = 0  # C; if 0, the backbone's number of classes, or else 1,000
    config.model.grid_pooling = 1  # the head reads means of this many by this many of the backbone's cells
    config.model.mean = ()  # on the 0–255 scale, in the backbone's channel order; its own if empty
    config.model.std = ()
    for family in FAMILIES:
        if own := _own_settings(family):
            config.model[family] = ConfigDict(own)

    views = dataclasses.asdict(ViewSettings())
    config.data = ConfigDict({key: views[key] for key in views.keys() - {"streams", "snippet"}})
    config.data.dir = ""
    config.data.name = ""  # the official dataset that a recipe is for, whose counts `plan` knows
    config.data.train_split = "train"
    config.data.validation_split = "validation"  # used if the dataset has it
    config.data.test_split = "test"  # what `evaluate` scores if there is no validation split
    config.data.synthetic_clips = 0  # without `dir`, render this many training clips of a synthetic kitchen

    # A temporal head, trained after the stages, finds timelines. Without one, a window slides.
    config.timeline = ConfigDict()
    config.timeline.train = False
    config.timeline.step_seconds = 0.0  # between the frames that it reads; 0 to suit the labels' lengths
    config.timeline.planes = 64
    config.timeline.members = 3  # networks whose answers are averaged; nouns have as many again
    config.timeline.updates = 0  # for each of them; 0 to suit the amount of video

    # How the job uses the machine. These may change when a run resumes.
    config.run = ConfigDict()
    config.run.dtype = "auto"  # "bfloat16" on accelerators and "float32" on a CPU; or "fast"
    config.run.micro_batches = 1  # gradient accumulation
    config.run.remat = False  # recompute each block's activations in the backward pass
    config.run.workers = -1  # loader processes; 0 loads in threads, -1 chooses by the number of cores
    config.run.feature_store = ""  # for `cached_views`; if empty, ~/.cache/egoaco-jax/features
    config.run.checkpoint_minutes = 10.0
    config.run.validate_every_epochs = 5.0  # and at the end of each stage; 0 for only then
    config.run.log_every_steps = 20
    config.run.stall_minutes = 30.0  # stop with an error after this long without progress
    return config.lock()


def _own_settings(family: str) -> dict[str, Any]:
    """The settings that a family adds, with their defaults. A config holds them as `model.FAMILY.…`."""
    common = dataclasses.asdict(HeadSettings())
    return {key: value for key, value in vars(FAMILIES[family].settings).items() if key not in common}


def head_settings(config: ConfigDict, changes: Mapping[str, Any]) -> HeadSettings:
    model, defaults = config.model, FAMILIES[config.model.family].settings
    common = dataclasses.asdict(settings_from(model, HeadSettings))
    own = dict(model.get(model.family, {})) if _own_settings(model.family) else {}
    return dataclasses.replace(defaults, **common | own | dict(changes))


def stage_steps(config: ConfigDict, clips: int) -> list[tuple[Stage, range]]:
    """The stages that have any epochs, each with its steps, counted from the start of the run."""
    stages: list[tuple[Stage, range]] = []
    for each in (settings_from(section, Stage) for section in config.stages if section.epochs > 0):
        first = stages[-1][1].stop if stages else 0
        stages.append((each, range(first, first + math.ceil(each.epochs * clips / config.batch_size))))
    return stages


def settings_from(section: Mapping[str, Any], kind: type[Settings], **rest: Any) -> Settings:
    """The dataclass `kind`, filled from the keys of a config section that it has."""
    fields: dict[str, Any] = kind.__annotations__
    return kind(**{key: value for key, value in section.items() if key in fields} | rest)


def shipped_configs() -> list[str]:
    files = (file for file in _SHIPPED.rglob("*.py") if not file.name.startswith("_"))
    return sorted(file.relative_to(_SHIPPED).with_suffix("").as_posix() for file in files)


def load_config(name: str | Path, overrides: Iterable[str] = ()) -> ConfigDict:
    """A config by path or shipped name, with overrides such as "stages.0.epochs=5"."""
    shipped_name = str(name).removeprefix("configs/").removesuffix(".py")
    file = Path(name) if on_disk(name, "--config").is_file() else _SHIPPED / f"{shipped_name}.py"
    if not file.is_file():
        raise UserError(f"no config {name}. The shipped ones are: {', '.join(shipped_configs())}")
    load_installed_plugins()
    get_config = runpy.run_path(str(file)).get("get_config")
    if get_config is None:
        raise UserError(f"{file} is not a config: it does not define get_config()")
    return with_overrides(get_config(), overrides)


def with_overrides(config: ConfigDict, overrides: Iterable[str]) -> ConfigDict:
    for override in overrides:
        _override(config, *override.partition("=")[::2])
    return config


def _override(config: ConfigDict, key: str, text: str) -> None:
    *parents, last = re.findall(r"[^.\[\]]+", key) or [""]
    section = config
    for part in parents:
        section = _child(section, part, key)
    current = _child(section, last, key)
    if key == "stages" or isinstance(current, ConfigDict):
        raise UserError(f"--config.{key} is a group of settings: name one of them, or write a config file")
    try:
        section[last] = _parse(last, text, like=current)
    except (ValueError, TypeError, SyntaxError, KeyError):
        raise UserError(f"--config.{key}={text}: expected a value like {current!r}") from None


def _child(section: Any, part: str, key: str) -> Any:
    children = dict(section.items()) if isinstance(section, ConfigDict) else {}
    if isinstance(section, tuple):  # stages, by position or by name
        children = {
            n: s for i, s in enumerate(section) if isinstance(s, ConfigDict) for n in (str(i), s.name)
        }
    if part not in children:
        choices = difflib.get_close_matches(part, children) or sorted(children)
        raise UserError(
            f"--config.{key}: no setting {part!r}. Did you mean {' or '.join(choices) or 'less'}?"
        )
    return children[part]


def _parse(key: str, text: str, like: Any) -> Any:
    if isinstance(like, bool):
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if not isinstance(like, tuple):
        return type(like)(text)
    if text.startswith(("(", "[")):
        value = ast.literal_eval(text)
        return tuple(value) if isinstance(value, tuple | list) else (value,)
    items = (item.strip() for item in text.split(",") if item.strip())
    return tuple(items if key in _LISTS_OF_TEXT else map(float, items))


def config_to_json(config: ConfigDict) -> dict[str, Any]:
    """Without other families' settings, which would tie a stored model to their plug-ins."""
    stored = config.to_dict() | {"stages": [stage.to_dict() for stage in config.stages]}
    others = {key for key, value in stored["model"].items() if isinstance(value, dict)} - {
        config.model.family
    }
    return stored | {"model": {key: value for key, value in stored["model"].items() if key not in others}}


def config_from_json(stored: Mapping[str, Any]) -> ConfigDict:
    """Settings added since `stored` was written keep their defaults."""

    def tuples(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: tuples(item) for key, item in value.items()}
        return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value

    FAMILIES[stored["model"]["family"]]  # its plug-in has to add its settings first
    values, config = tuples(stored), default_config()
    config.update(values | {"stages": tuple(stage(**settings) for settings in values["stages"])})
    return config
