"""NumPy arrays, tensors and lists as arrays that C can read. C trusts what is checked here."""

import sys
from collections.abc import Iterator, Set
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, NDArray

from .c import lib
from .errors import ArgumentError, Error
from .library import MAX_HISTORY, MAX_VOCAB

Array: TypeAlias = ArrayLike
"""A NumPy array, a CPU torch tensor, or anything else that NumPy can read."""

Floats: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = NDArray[np.int32]

C_DTYPES = {np.dtype(np.float32): lib.LK_F32, np.dtype(np.float16): lib.LK_F16}


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    return torch is not None and isinstance(value, torch.Tensor)


def _tensor_view(tensor: Any, name: str) -> tuple[NDArray[Any], bool]:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    tensor = (tensor.detach() if tensor.requires_grad else tensor).resolve_neg()
    is_bf16 = tensor.dtype is torch.bfloat16
    try:
        return (tensor.view(torch.int16) if is_bf16 else tensor).numpy(), is_bf16
    except (TypeError, RuntimeError) as error:
        found = f"{name} ({tensor.dtype}, {tensor.layout})"
        raise TypeError(f"cannot read {found}; pass a dense tensor of an ordinary type") from error


def view(value: Any, name: str) -> tuple[NDArray[Any], bool]:
    """Any array as NumPy's, in the same memory, and whether it is bfloat16.

    NumPy has no bfloat16, so that comes as 16-bit integers.
    """
    if type(value) is ndarray and value.dtype.kind != "V":
        return value, False
    if is_tensor(value):
        return _tensor_view(value, name)
    if hasattr(value, "filled"):
        raise TypeError(f"{name} is a masked array; pass {name}.filled(...)")
    try:
        array = np.asarray(value)
    except Error:
        raise
    except ValueError as error:
        raise ArgumentError(f"{name} is not a rectangular array of numbers") from error
    except (TypeError, RuntimeError):
        if not isinstance(value, list | tuple):
            raise
        # NumPy cannot read tensors of bfloat16, or with a gradient, inside a list.
        return view([as_numpy(each, name) for each in value], name)
    is_bf16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"  # from ml_dtypes
    return array.view(np.int16) if is_bf16 else array, is_bf16


def as_numpy(value: Any, name: str) -> NDArray[Any]:
    """Any array as NumPy's, with bfloat16 converted to float32."""
    array, is_bf16 = view(value, name)
    return to_float32(array, lib.LK_BF16) if is_bf16 else array


def with_axes(array: NDArray[Any], axes: int, name: str) -> NDArray[Any]:
    """Drops leading axes of length 1, as a model gives for a batch of one."""
    shape = array.shape
    while array.ndim > axes and len(array) == 1:
        array = array[0]
    if array.ndim != axes:
        wanted = "one row" if axes == 1 else "a matrix"
        advice = "; index it, as in [0, -1] or [:, -1]" if array.ndim > axes else ""
        raise ArgumentError(f"{name} must be {wanted}, but has the shape {shape}{advice}")
    return array


def float_view(value: Any, name: str, axes: int) -> tuple[NDArray[Any], int | None]:
    """An array of floats, not copied, and its lk_dtype if the library has one for it."""
    array, is_bf16 = view(value, name)
    if array.dtype.kind in "iu" and isinstance(value, list | tuple):
        array = array.astype(np.float64)
    elif array.dtype.kind != "f" and not is_bf16:  # integers are likely token ids, or raw bits
        found = array.dtype if hasattr(value, "dtype") else type(value).__name__
        raise TypeError(f"{name} must be an array of floats, not of {found}; convert it to float32")
    array = array if array.ndim == axes else with_axes(array, axes, name)
    if array.shape[-1] > MAX_VOCAB:
        raise ArgumentError(f"{name} has {array.shape[-1]} numbers in a row; at most {MAX_VOCAB}")
    return array, lib.LK_BF16 if is_bf16 else C_DTYPES.get(array.dtype)


def floats(value: Any, name: str, axes: int, *, aligned: bool = True) -> tuple[NDArray[Any], int]:
    """An array with contiguous rows that the library reads, copied if need be, and its lk_dtype."""
    array, dtype = float_view(value, name, axes)
    if dtype is None:
        try:
            with np.errstate(over="raise", under="ignore", invalid="ignore"):
                return array.astype(np.float32, order="C"), lib.LK_F32
        except FloatingPointError:
            raise ArgumentError(f"{name} holds a number too large for float32") from None
    is_readable = array.strides[-1] == array.itemsize and (array.flags.aligned or not aligned)
    return array if is_readable else array.copy(), dtype


def to_float32(array: NDArray[Any], dtype: int) -> Floats:
    """A contiguous copy of what `floats` gave."""
    if dtype == lib.LK_BF16:
        return np.asarray(array.astype(np.int32, order="C") << 16).view(np.float32)
    return array.astype(np.float32, order="C")


def float32s(value: Any, name: str, axes: int = 1) -> Floats:
    """Always a copy."""
    return to_float32(*floats(value, name, axes))


def integers(value: Any, name: str, least: int, greatest: int) -> NDArray[Any]:
    """A list of integers in a range, or one alone, as a flat array."""
    if type(value) is not ndarray and isinstance(value, Set | Iterator):
        value = list(value)
    if isinstance(value, range) and value[MAX_HISTORY:]:  # refused before it fills the memory
        raise ArgumentError(f"{name} has more than {MAX_HISTORY} entries")
    array, is_bf16 = view(value, name)
    if array.size == 0 and array.dtype.kind in "iuf":
        return np.empty(0, np.int32)
    if is_bf16 or array.dtype.kind not in "iu":
        advice = "; tokenize text first" if array.dtype.kind in "SU" else ""
        raise TypeError(f"{name} must be integers from {least} to {greatest}{advice}")
    array = with_axes(array, 1, name) if array.ndim else array.reshape(1)
    if len(array) > MAX_HISTORY:
        raise ArgumentError(f"{name} has more than {MAX_HISTORY} entries")
    for extreme in (array.item(array.argmin()), array.item(array.argmax())):  # quicker than min()
        if not least <= extreme <= greatest:
            raise ArgumentError(f"{name} must be from {least} to {greatest}, not {extreme}")
    return array


def token_ids(value: Any, name: str, vocab: int | None = None) -> Ids:
    """A copy, so that no other thread can change an id once it is checked.

    Without `vocab`, any int32 passes: padding and placeholders are allowed.
    """
    least, greatest = (-(2**31), 2**31 - 1) if vocab is None else (0, vocab - 1)
    return integers(value, name, least, greatest).astype(np.int32)
