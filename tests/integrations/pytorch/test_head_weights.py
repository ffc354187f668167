"""A Head on PyTorch's tensors: it copies none, and notices each way to change one."""

import pytest
import torch

import logitkit as lk

V, D = 2000, 40


def unaligned(tensor):
    memory = bytearray(tensor.nbytes + 1)
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view_as(tensor).copy_(tensor)


def counted_write(layer):
    with torch.no_grad():
        layer.weight[5] += 1


CHANGES = {
    "a counted write": counted_write,
    "through data": lambda layer: layer.weight.data[5].add_(1),
    "through NumPy": lambda layer: layer.weight.detach().view(torch.int16).numpy()[5].fill(1),
    "new data": lambda layer: setattr(layer.weight, "data", layer.weight.data + 1),
    "another type": lambda layer: layer.half(),
    "the bias": lambda layer: layer.bias.detach().add_(1),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.clone, unaligned])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_soon_an_error(change, layout, dtype):
    layer, state = torch.nn.Linear(D, V, dtype=dtype), torch.randn(D)
    layer.weight.data = layout(layer.weight.data)
    head, sampler = lk.Head(layer.weight, None, layer.bias), lk.Sampler(V, temperature=0)
    assert sampler.sample(head.row(state)) == head.logits(state).argmax()
    CHANGES[change](layer)
    with pytest.raises(lk.Error, match="weights have changed"):
        for _ in range(V // 16 + 2):
            sampler.sample(head.row(state))


def test_a_tensors_numpy_view_stays_writable_as_it_could_not_be_made_so_again():
    weights = torch.randn(V, D).numpy()
    lk.Head(weights, None)
    assert weights.flags.writeable


def test_a_soft_cap_in_bfloat16_is_pytorchs():
    generator = torch.Generator().manual_seed(0)
    weights = torch.randint(-8, 8, (V, D), generator=generator).bfloat16()  # so sums are exact
    states = torch.randint(-8, 8, (3, D), generator=generator).bfloat16()
    head = lk.Head(weights, None, soft_cap=300.0, rounding=torch.bfloat16)
    expected = torch.tanh(states @ weights.T / 300.0) * 300.0
    for row, logits in zip(head.rows(states), expected, strict=True):
        assert lk.Sampler(V, temperature=0).sample(row) == logits.argmax()
        assert torch.equal(torch.from_numpy(row.__array__()), logits.float())
