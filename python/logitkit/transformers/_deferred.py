"""A model whose LM head puts off its matrix multiplication until something looks at the logits.

If they reach our sampler unseen, the hidden states are enough. On the way they may be scaled,
soft-capped, biased, converted or sliced, which is only noted. Anything else gets the real logits,
so nothing here needs to know a model's architecture.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

Operation = tuple[Any, ...]  # the name of a tensor's method, and its arguments
_ALL = slice(None)
_ARITHMETIC = {"mul": "mul", "__rmul__": "mul", "div": "div"}
_CONVERSIONS = ("to", "float", "type", "contiguous", "clone")


class Pending(NamedTuple):
    """Logits that are yet to be computed: `operations` on hidden · weights + bias."""

    hidden: torch.Tensor
    bias: torch.Tensor | None
    operations: tuple[Operation, ...]  # each keeps the order of the logits
    dtype: torch.dtype  # after them


@contextlib.contextmanager
def deferring(model: Any) -> Iterator[Any]:
    """A shallow copy of the model with such an LM head. Other threads see the model as it is."""
    layer = model.get_output_embeddings()
    path = next(name for name, module in model.named_modules() if module is layer).split(".")
    part = copy.copy(layer)
    part.forward = functools.partial(_defer, layer)
    copies = []
    for depth in reversed(range(len(path))):
        owner = model.get_submodule(".".join(path[:depth]))
        copied = copy.copy(owner)
        copied._modules = owner._modules | {path[depth]: part}
        copies.append((owner, copied, dict(vars(copied))))
        part = copied
    try:
        yield part
    finally:  # a later call may need the attributes that forward passes have set on the copies
        for owner, copied, before in copies:
            now = vars(copied).items()
            vars(owner).update({key: it for key, it in now if before.get(key, copied) is not it})


def pending(logits: torch.Tensor) -> Pending | None:
    """None once the real logits have been computed, since they may have been changed in place."""
    return logits.pending if isinstance(logits, _Logits) and not logits.computed else None


class Choice(torch.Tensor):
    """A row that stands for a drawn token. The loop of speculative decoding writes it over a
    position's logits, which then need never be computed."""

    __torch_function__ = torch._C._disabled_torch_function_impl


def _defer(layer: torch.nn.Linear, hidden: torch.Tensor) -> Any:
    if hidden.ndim != 3 or hidden.dtype is not layer.weight.dtype:
        return layer(hidden)
    computed: list[bool] = []

    def compute() -> Any:
        computed.append(True)
        return layer(hidden)

    return _Logits.of(Pending(hidden, layer.bias, (), hidden.dtype), compute, computed)


class _Logits(torch.Tensor):
    """Deferred logits: an empty tensor that stands for the one which `to_tensor()` computes."""

    pending: Pending
    to_tensor: Callable[[], torch.Tensor]
    computed: list[bool]  # not empty once any logits of these hidden states have been computed
    choices: dict[int, torch.Tensor]  # by position

    @classmethod
    def of(cls, pending: Pending, compute: Callable[[], Any], computed: list[bool]) -> "_Logits":
        choices: dict[int, torch.Tensor] = {}

        def real() -> Any:
            if choices and len(choices) == pending.hidden.shape[1]:
                return torch.stack([choices[position] for position in sorted(choices)], 1)
            tensor = compute()
            for position, choice in choices.items():
                tensor[:, position] = choice
            return tensor

        logits: _Logits = torch.empty(0).as_subclass(cls)
        logits.pending, logits.to_tensor = pending, functools.cache(real)
        logits.computed, logits.choices = computed, choices
        return logits

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def call() -> Any:
            plain, named = tree_map_only(cls, lambda each: each.to_tensor(), (args, kwargs or {}))
            return function(*plain, **named)

        logits, name = args[0] if args else None, getattr(function, "__name__", "")
        if not isinstance(logits, cls) or logits.computed:
            return call()
        if name == "__get__" and function.__self__.__name__ in ("device", "dtype"):
            return function(torch.empty(0, dtype=logits.pending.dtype))
        position = _position(args[1]) if name.endswith("item__") else None
        if name == "__setitem__" and type(args[2]) is Choice and position is not None:
            logits.choices[position] = args[2]
            return None
        is_overwritten = logits.choices and (position is None or position in logits.choices)
        after = None if is_overwritten else _after(logits.pending, function, args[1:], kwargs or {})
        return call() if after is None else cls.of(after, call, logits.computed)


def _position(index: Any) -> int | None:
    """The i of `[:, i, :]`."""
    is_plain = type(index) is tuple and [*map(type, index)] == [slice, int, slice]
    return index[1] if is_plain and index[0] == index[2] == _ALL and index[1] >= 0 else None


def _after(logits: Pending, function: Any, args: Any, kwargs: dict[str, Any]) -> Pending | None:
    """The result of a function of pending logits, or None if it needs their values."""
    name, operations = getattr(function, "__name__", ""), logits.operations
    if name in _CONVERSIONS and not any(isinstance(each, torch.Tensor) for each in args):
        result = function(torch.empty(0, dtype=logits.dtype), *args, **kwargs)
        if not (isinstance(result, torch.Tensor) and result.is_cpu and result.is_floating_point()):
            return None
        changes = () if result.dtype is logits.dtype else (("to", result.dtype),)
        return logits._replace(operations=(*operations, *changes), dtype=result.dtype)
    match name, args, bool(kwargs):
        case "__getitem__", [tuple(index)], False if _keeps_whole_rows(index, logits.hidden.ndim):
            return logits._replace(hidden=logits.hidden[index])
        case "tanh", [], False:
            return logits._replace(operations=(*operations, ("tanh",)))
        case _, [int(factor) | float(factor)], False if name in _ARITHMETIC and factor > 0:
            scaling = () if factor == 1 else ((_ARITHMETIC[name], factor),)
            return logits._replace(operations=(*operations, *scaling))
        case "add", [torch.Tensor() as bias], False if _is_bias(bias, logits):
            return logits._replace(bias=bias) if bias.any() else logits
    return None


def _keeps_whole_rows(index: tuple[Any, ...], axes: int) -> bool:
    is_plain = all(type(each) in (slice, int) for each in index)
    return is_plain and (len(index) < axes or (len(index) == axes and index[-1] == _ALL))


def _is_bias(bias: torch.Tensor, logits: Pending) -> bool:
    """As BART's final_logits_bias. In 16 bits the model would round twice, where we round once."""
    if type(bias) is _Logits or bias.ndim not in (1, 2) or not bias.numel() == bias.shape[-1] > 1:
        return False
    is_first = logits.bias is None and not logits.operations
    return is_first and bias.dtype is logits.dtype and (bias.itemsize == 4 or not bias.any())
