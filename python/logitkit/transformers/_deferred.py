"""A model whose head puts off its product until something looks at the logits.

If they reach our sampler unseen, the hidden states are enough. Anything else that touches them,
such as a model's scale, soft cap or bias, gets the product as usual. So nothing here needs to know
what a model does after its head.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

_LAST_POSITION = ((slice(None), -1), (slice(None), -1, slice(None)))


def with_deferred_head(model: Any) -> Any:
    """A shallow copy that shares all weights. The model is not changed, even for a moment."""
    layer = model.get_output_embeddings()
    path = next(name for name, module in model.named_modules() if module is layer)
    stand_in = copy.copy(layer)
    stand_in.forward = functools.partial(_defer, layer)
    return _replaced(model, path.split("."), stand_in)


def _replaced(module: Any, path: list[str], new: torch.nn.Module) -> Any:
    if not path:
        return new
    twin = copy.copy(module)
    twin._modules = module._modules | {path[0]: _replaced(module._modules[path[0]], path[1:], new)}
    return twin


def states_behind(logits: torch.Tensor) -> Any:
    """Each row's last hidden state as an array, if these logits are still just their product."""
    if not isinstance(logits, _Logits) or not logits.is_last or logits.product.value is not None:
        return None
    return logits.product.hidden.numpy(force=True)[:, -1]


def _defer(layer: torch.nn.Linear, hidden: torch.Tensor) -> Any:
    if hidden.ndim != 3:
        return layer(hidden)
    product = _Product(layer, hidden)
    return _Logits.of(product, product.compute, is_last=False)


class _Product:
    def __init__(self, layer: torch.nn.Linear, hidden: torch.Tensor) -> None:
        self._layer, self.hidden = layer, hidden
        self.value: torch.Tensor | None = None

    def compute(self) -> torch.Tensor:
        if self.value is None:
            self.value = self._layer(self.hidden)
        return self.value


class _Logits(torch.Tensor):
    """Holds no numbers. `dense()` gives the tensor that it stands for."""

    product: _Product
    dense: Callable[[], torch.Tensor]
    is_last: bool  # whether it is cut down to each row's last position

    @classmethod
    def of(cls, product: _Product, dense: Callable[[], torch.Tensor], is_last: bool) -> "_Logits":
        logits: _Logits = torch.empty(0).as_subclass(cls)
        logits.product, logits.dense, logits.is_last = product, functools.cache(dense), is_last
        return logits

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        def call() -> Any:
            plain, named = tree_map_only(cls, lambda each: each.dense(), (args, kwargs or {}))
            return function(*plain, **named)

        logits = args[0] if args else None
        if isinstance(logits, cls) and logits.product.value is None:
            if function is torch.Tensor.__getitem__ and _picks_last(args[1]) and not logits.is_last:
                return cls.of(logits.product, call, is_last=True)
            if _keeps_float32(function, args[1:], kwargs or {}):
                return cls.of(logits.product, call, logits.is_last)
        return call()


def _picks_last(index: Any) -> bool:
    is_plain = type(index) is tuple and all(type(each) in (slice, int) for each in index)
    return is_plain and index in _LAST_POSITION


def _keeps_float32(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """A conversion to what the logits are already."""
    if function not in (torch.Tensor.to, torch.Tensor.float, torch.Tensor.contiguous):
        return False
    result = function(torch.empty(0, dtype=torch.float32), *args, **kwargs)
    return result.dtype is torch.float32 and bool(result.is_cpu)
