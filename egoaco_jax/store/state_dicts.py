"""Reading PyTorch state dicts."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
import safetensors

from egoaco_jax.backbones import StateDict
from egoaco_jax.errors import UserError

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model")  # where training code keeps it


class TrackedState(Mapping[str, np.ndarray]):
    """A state dict in float32 that knows which keys nothing has read, and complains of a missing one."""

    def __init__(self, state: StateDict, complaint: Callable[[str], UserError]) -> None:
        self._state, self._complaint = state, complaint
        self.read: set[str] = set()

    @property
    def unread(self) -> list[str]:
        return sorted(self._state.keys() - self.read)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._state:
            raise self._complaint(f"it lacks {key}")
        self.read.add(key)
        return np.asarray(self._state[key], np.float32)

    def __contains__(self, key: object) -> bool:
        return key in self._state

    def __iter__(self) -> Iterator[str]:
        return iter(self._state)

    def __len__(self) -> int:
        return len(self._state)


def read_state_dict(path: Path, unused: tuple[str, ...] = ()) -> StateDict:
    """The tensors of a .safetensors file, or of a file that `torch.save` wrote. No code in it is run.

    Keys that start with one of `unused` are left out.
    """
    path = path.expanduser()
    if not path.is_file():
        raise UserError(f"no weights file {path}")
    if path.suffix.lower() != ".safetensors":
        return _read_pickle(path, unused)
    try:
        with safetensors.safe_open(path, "np") as file:
            keys = file.keys()
            return {key: file.get_tensor(key) for key in keys if not key.startswith(unused)}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a complete safetensors file ({error}): fetch it again") from error


def _read_pickle(path: Path, unused: tuple[str, ...]) -> StateDict:
    torch = import_torch(path)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"{path} is not a PyTorch file of plain weights: it is damaged, or holds other Python objects. "
            "Fetch it again or, if you trust it, save its state dict alone with torch.save"
        ) from error
    if not isinstance(stored, Mapping):
        raise UserError(f"{path} holds a {type(stored).__name__}, not a state dict")
    state = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), Mapping)), stored)
    return {
        str(key): value.detach().float().numpy()
        for key, value in state.items()
        if torch.is_tensor(value) and not str(key).startswith(unused)
    }


def import_torch(needed_for: object) -> ModuleType:
    try:
        import torch
    except ImportError:
        raise UserError(
            f"reading {needed_for} needs PyTorch: pip install torch, or use a .safetensors file"
        ) from None
    return torch
