"""Who races whom, and which ratios of their times are reported against which targets."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from benchmarks.rounds import Contender
from benchmarks.workload import RECIPE_EPOCHS, Workload

# Of results in float32 and in bfloat16 or int8, and of a first step's loss and gradient norm in float32.
EXACT, REDUCED, EXACT_STEP = 1e-4, 0.1, 1e-3
RELEASED, TUNED, FLOAT32, FAST = "PyTorch as released", "tuned PyTorch", "`float32`", "`fast`"
_OURS = {FLOAT32: "float32", FAST: "fast"}
_FRAMES = (".footage:write_jpegs", ".material:write_dataset")
_STATE_DICT = (*_FRAMES, ".torch_contenders:write_state_dict")
_MODELS, _ONNX = (*_STATE_DICT, ".material:write_models"), (*_STATE_DICT, ".torch_contenders:write_onnx")
_LAPTOP = (
    ".torch_laptop:write_dinov2",
    ".footage:write_labelled_video",
    ".jax_contenders:write_laptop_model",
)
_NEW_VIDEO = ".footage:write_new_video"
# PyTorch's tuning guide advises an allocator that keeps freed memory. glibc's does with these settings.
_TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}
_tuned = functools.partial(Contender, TUNED, tolerance=REDUCED, environment=_TUNED_ALLOCATOR)

Lap = str | tuple[str, str]  # a contender's name, with a lap's if it has several


class Race(NamedTuple):
    unit: str  # what a time is for
    contenders: list[Contender]  # The others are checked against the first.
    rounds: int = 5


@dataclasses.dataclass(frozen=True)
class Row:
    """The time of `over` divided by that of `under`, each summed over `races` with these weights."""

    title: str
    races: Mapping[str, float]
    over: Lap
    under: Lap
    target: float | None = None
    at_most: bool = False


class Part(NamedTuple):
    races: dict[str, Race]
    rows: list[Row]


def _ours(function: str, *arguments: object, needs: tuple[str, ...], exact: float = EXACT) -> list[Contender]:
    return [
        Contender(name, f".jax_contenders:{function}", (precision, *arguments), tolerance, needs)
        for (name, precision), tolerance in zip(_OURS.items(), (exact, REDUCED), strict=True)
    ]


def _against(
    work: str, races: Mapping[str, float], ours: str, rival: str, target: float | None = None
) -> Row:
    return Row(f"{work} in {ours}, against {rival}", races, rival, ours, target)


def _inference(workload: Workload) -> Part:
    name, gpu = "Inference", workload.gpu
    contenders = [
        Contender(RELEASED, ".torch_contenders:inference", (False,), needs=_STATE_DICT),
        _tuned(".torch_contenders:inference", (True,)),
        *_ours("inference", needs=_MODELS),
    ]
    against = functools.partial(_against, name, {name: 1})
    rows = [against(FLOAT32, RELEASED), against(FAST, RELEASED), against(FLOAT32, TUNED)]
    rows.append(against(FAST, TUNED, 2 if gpu else None))
    if not gpu:
        contenders.append(Contender("ONNX Runtime", ".runtime_contenders:onnx_runtime", (), EXACT, _ONNX))
        contenders.append(Contender("OpenVINO", ".runtime_contenders:openvino", (), REDUCED, _ONNX))
        rows[:0] = against(FLOAT32, "ONNX Runtime", 1.3), against(FAST, "OpenVINO", 1.3)
    return Part({name: Race("a view", contenders)}, rows)


def _recipe(workload: Workload) -> Part:
    """On a GPU it is also profiled."""
    races, gpu, profile = {}, workload.gpu, []
    for stage in RECIPE_EPOCHS:
        name, (exact, fast) = f"Stage {stage}", _ours("training", stage, needs=_MODELS, exact=EXACT_STEP)
        contenders = [
            Contender(RELEASED, ".torch_contenders:training", (False, stage), needs=_STATE_DICT),
            fast,
            _tuned(".torch_contenders:training", (True, stage)),
        ]
        if gpu:
            alone = dataclasses.replace(fast, name="the step alone", arguments=(*fast.arguments, True))
            best = Contender("the matrix rate", ".profiling:at_the_matrix_rate", (stage,))
            contenders += [alone, best]
            profile += [
                Row(f"{name}: the step's speed, over the matrix rate", {name: 1}, best.name, alone.name, 0.4),
                Row(f"{name}: time with input, over the step alone", {name: 1}, FAST, alone.name, 1.05, True),
            ]
        races[name] = Race("a view", contenders if gpu else [*contenders, exact], 3 if gpu else 4)
    epochs = dict(zip(races, RECIPE_EPOCHS.values(), strict=True))
    targets = {RELEASED: 3, TUNED: 2} if gpu else {RELEASED: 2, TUNED: 1.2}
    ours = [FAST] if gpu else [FAST, FLOAT32]
    rows = [_against("The recipe", epochs, own, *rival) for rival in targets.items() for own in ours]
    return Part(races, rows + profile)


def _timeline(workload: Workload) -> Part:
    name = "Video file to timeline"
    contenders = [*_ours("timeline", needs=(*_LAPTOP, _NEW_VIDEO)), _tuned(".torch_laptop:timeline")]
    rows = [_against(name, {name: 1}, FAST, TUNED, 2), _against(name, {name: 1}, FLOAT32, TUNED)]
    return Part({name: Race("a minute of video", contenders)}, rows)


def _laptop(workload: Workload) -> Part:
    name, scratch, heads = "`laptop` training", (TUNED, "from scratch"), (TUNED, "its heads alone")
    contenders = [
        Contender("the labels", ".footage:true_labels", needs=_LAPTOP),
        Contender(FAST, ".jax_contenders:laptop_training", tolerance=REDUCED),
        _tuned(".torch_laptop:training"),
    ]
    again, races = (FAST, "relabelled"), {name: 1}
    rows = [
        Row(f"{name}, against PyTorch from scratch", races, scratch, (FAST, "first"), 1.5),
        Row(f"{name} after a relabelling, against PyTorch from scratch", races, scratch, again, 10),
        Row(f"{name} after a relabelling, against PyTorch with its features kept", races, heads, again),
    ]
    return Part({name: Race("a run", contenders, 2)}, rows)


def _predict(workload: Workload) -> Part:
    name, laps = "One clip", {"the command": "A warm `egoaco predict`", "`model.predict`": "`model.predict`"}
    rows = [
        Row(
            f"{title} in {own}, over the model's own work",
            {name: 1},
            (own, lap),
            (own, "`model.logits`"),
            2,
            True,
        )
        for lap, title in laps.items()
        for own in _OURS
    ]
    return Part({name: Race("a clip", _ours("prediction", needs=(*_MODELS, _NEW_VIDEO)), 3)}, rows)


def _input(workload: Workload) -> Part:
    name, ours = "Training input per core", "egoaco-jax"
    contenders = [
        Contender(ours, ".jax_contenders:loading", needs=_FRAMES),
        Contender("torchvision", ".torch_contenders:loading", (True,), environment=_TUNED_ALLOCATOR),
        Contender("PIL", ".torch_contenders:loading", (False,)),
    ]
    targets = {"torchvision": 1.5, "PIL": None}
    rows = [Row(f"{name}, against {rival}", {name: 1}, rival, ours, goal) for rival, goal in targets.items()]
    return Part({name: Race("a view, in CPU time", contenders)}, rows)


def _convolution(workload: Workload) -> Part:
    name, forms = "LSTA's recurrent convolution", ("conv_by_patches", "conv")
    contenders = [Contender(form, ".profiling:recurrent_convolution", (form,), REDUCED) for form in forms]
    row = Row(f"{name} as `conv`, against `conv_by_patches`", {name: 1}, *forms)
    return Part({name: Race("a view, forward and backward", contenders)}, [row])


PARTS: dict[str, Callable[[Workload], Part]] = {
    "recipe": _recipe,
    "inference": _inference,
    "timeline": _timeline,
    "laptop": _laptop,
    "predict": _predict,
    "input": _input,
    "convolution": _convolution,
}
# By default. A GPU's are in order of what matters most, because its time may run out.
ON_A_CPU = ("recipe", "inference", "timeline", "laptop", "predict", "input")
ON_A_GPU = ("recipe", "inference", "convolution", "input", "timeline")
