"""A row of logits from a file of arrays. Each format is read by its own library."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import ArgumentError, Error
from .._binding.require import unknown
from .model import optional

_SAFETENSORS_TYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "<u2"}


def _npy(path: Path, key: str | None) -> Any:
    array: Any = np.lib.format.open_memmap(path, mode="r")
    # The format has no checksum, so only this shows a header whose shape or type is damaged.
    if spare := path.stat().st_size - array.offset - array.nbytes:
        raise ValueError(f"it has {spare} bytes more than its header describes")
    return _chosen(array, key)


def _npz(path: Path, key: str | None) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return np.asarray(_chosen(arrays, key))


def _safetensors(path: Path, key: str | None) -> Any:
    # Its loader for NumPy refuses bfloat16, in which many models give their logits.
    tensors = optional("safetensors", "files").deserialize(path.read_bytes())
    tensor = _chosen(dict(tensors), key)
    if tensor["dtype"] not in _SAFETENSORS_TYPES:
        raise ArgumentError(f"it holds {tensor['dtype']}; if those are logits, save them as floats")
    array = np.frombuffer(tensor["data"], _SAFETENSORS_TYPES[tensor["dtype"]])
    if tensor["dtype"] == "BF16":
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.reshape(tensor["shape"])


def _torch(path: Path, key: str | None) -> Any:
    torch = optional("torch", "model")
    tensor = _chosen(torch.load(path, map_location="cpu", weights_only=True), key)
    if not isinstance(tensor, torch.Tensor):
        raise ArgumentError(f"it holds a {type(tensor).__name__}, not a tensor")
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)


def _json(path: Path, key: str | None) -> Any:
    return np.array(_chosen(json.loads(path.read_bytes(), parse_int=float), key))


# By suffix: what such a file is, and how to read it.
FORMATS: dict[str, tuple[str, Callable[[Path, str | None], Any]]] = {
    ".npy": ("an array that numpy.save wrote", _npy),
    ".npz": ("an archive that numpy.savez wrote", _npz),
    ".safetensors": ("a safetensors file", _safetensors),
    ".pt": ("a tensor that torch.save wrote", _torch),
    ".pth": ("a tensor that torch.save wrote", _torch),
    ".json": ("a JSON list of numbers", _json),
}


def _chosen(content: Any, key: str | None) -> Any:
    if not isinstance(content, Mapping):
        if key is not None:
            raise ArgumentError("it holds one array with no name, so --key does not apply")
        return content
    if key is None and len(content) != 1:
        names = ", ".join(sorted(map(str, content))[:10]) or "none"
        raise ArgumentError(f"it holds {len(content)} arrays ({names}); choose one with --key")
    if key is not None and key not in content:
        raise ArgumentError(unknown("array", key, map(str, content)))
    return content[next(iter(content)) if key is None else key]


def logits_in(path: Path, row: int | None, key: str | None) -> Any:
    kind, read = FORMATS[path.suffix.lower()]
    try:
        array = read(path, key)
    except (Error, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # each library has many exceptions for a damaged file
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ArgumentError(f"it is not {kind}: {reason}") from error
    if array.dtype.kind not in "fiu" or array.ndim == 0 or array.size == 0:
        raise ArgumentError(f"it must hold rows of floats, not {array.dtype} {array.shape}")
    if array.dtype.kind != "f":
        raise ArgumentError(f"it holds {array.dtype}; if those are logits, save them as floats")
    rows = array.size // array.shape[-1]
    if row is None and rows > 1:
        raise ArgumentError(f"it has the shape {array.shape}; choose a row with --row")
    index = row_index(row or 0, rows)
    return array[np.unravel_index(index, array.shape[:-1])] if array.ndim > 1 else array


def row_index(row: int, rows: int) -> int:
    if not -rows <= row < rows:
        raise ArgumentError(f"--row must be from {-rows} to {rows - 1}, not {row}")
    return row % rows
