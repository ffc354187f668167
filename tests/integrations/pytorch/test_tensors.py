import subprocess
import sys

import numpy as np
import pytest
import torch

import logitkit as lk
from logitkit._binding.arrays import floats
from logitkit._binding.rows import read_row
from logitkit._core import ffi

V = 1000
LOGITS = 3 * torch.randn(4, 2, V, generator=torch.Generator().manual_seed(0))
IN_PLACE = [torch.float32, torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", [*IN_PLACE, torch.float64])
def test_a_tensor_gives_the_bits_of_its_float32_copy(dtype):
    logits = LOGITS.to(dtype).requires_grad_()[:, -1]
    copy = logits.detach().float().numpy()
    samplers = [lk.Sampler(V, seed=row, top_p=0.9) for row in range(4)]
    assert np.array_equal(samplers[0].distribution(logits[:1]), samplers[0].distribution(copy[0]))
    assert np.array_equal(lk.softmax(logits[:, 5]), lk.softmax(copy[:, 5]))
    expected = [each.copy().sample(row) for each, row in zip(samplers, copy, strict=True)]
    assert lk.Pool(V).sample(samplers, logits).tolist() == expected


@pytest.mark.parametrize("dtype", IN_PLACE)
def test_tensors_are_read_in_place(dtype):
    with torch.inference_mode():
        logits = LOGITS.to(dtype)[1:, -1]
    assert int(ffi.cast("uintptr_t", read_row(logits[0])[0][0])) == logits.data_ptr()
    assert floats(logits, "logits", 2)[0].ctypes.data == logits.data_ptr()


def test_tensors_serve_as_ids_bitmasks_and_outputs():
    sampler = lk.Sampler(4, temperature=0, no_repeat_ngram_size=1)
    sampler.prompt(torch.tensor([[3]]))
    sampler.accept(torch.tensor(2))
    assert sampler.sample(torch.arange(4.0)) == 1
    assert sampler.sample(torch.arange(4.0), torch.tensor([[0b1101]], dtype=torch.int32)) == 0
    row = LOGITS[0, 0].clone()
    lk.log_softmax(row, out=row)
    torch.testing.assert_close(row, LOGITS[0, 0].log_softmax(0))


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (torch.empty(V, device="meta"), r"on the device meta; pass logits\.cpu\(\)"),
        (LOGITS[0, 0].to_sparse(), "pass a dense tensor"),
        (LOGITS[0, 0].to(torch.float8_e4m3fn), "float8"),
        (torch.arange(V), "convert it to float32"),
        (torch.zeros(V, dtype=torch.int16), "convert it to float32"),
    ],
)
def test_another_tensor_says_what_to_do(tensor, words):
    with pytest.raises(TypeError, match=words):
        lk.Sampler(V).sample(tensor)


def test_bfloat16_serves_the_methods_with_several_rows():
    def results(logits, embeddings):
        sampler = lk.Sampler(V, seed=1, diversity=lk.Diversity(embeddings, strength=2))
        sampler.accept([1, 2])
        return [
            sampler.edited(logits[0]).tolist(),
            lk.dola(logits[0], logits[1:]).logits.tolist(),
            lk.mmr(embeddings, logits[0], 3)[1].tolist(),
            lk.beam_step([sampler] * 4, logits, torch.zeros(4), 5),
            lk.verify_draft(sampler, logits, torch.tensor([5, 6, 7]), draft_logits=logits[1:]),
        ]

    logits, embeddings = LOGITS.bfloat16()[:, -1], torch.nn.Embedding(V, 16).bfloat16().weight
    assert results(logits, embeddings) == results(logits.float(), embeddings.float())


@pytest.mark.parametrize("dtype", IN_PLACE)
def test_a_list_of_tensors_serves_as_a_matrix(dtype):
    def results(rows, scores):
        samplers = [lk.Sampler(V, seed=row) for row in range(4)]
        return [
            lk.Pool(V).sample(samplers, rows).tolist(),
            lk.mmr(rows, scores, 3)[1].tolist(),
            lk.beam_step(samplers, rows, scores, 5),
        ]

    logits = LOGITS.to(dtype).requires_grad_()[:, -1]
    copy = logits.detach().float().numpy()
    assert results(list(logits), list(logits[:, 0])) == results(copy, copy[:, 0])


def test_tensors_serve_as_a_bias_and_as_sequences():
    bias = torch.tensor([3, 1]), torch.tensor([0.5, -2], dtype=torch.bfloat16)
    sequences = torch.tensor([[0, 1], [2, 3]])
    sampler = lk.Sampler(4, bias=bias, banned_sequences=sequences, dry_breakers=list(sequences))
    assert sampler.bias == {3: 0.5, 1: -2}
    assert sampler.banned_sequences == sampler.dry_breakers == ((0, 1), (2, 3))


def users_of(embeddings):
    """Each call that reads the embeddings of a Diversity made earlier."""
    diversity, row = lk.Diversity(embeddings, strength=2), LOGITS[0, 0]
    sampler = lk.Sampler(V, temperature=0, diversity=diversity)
    sampler.accept([1, 2])
    search, clone = lk.BeamSearch(sampler, width=1, max_tokens=9), sampler.copy()
    return [
        lambda: diversity.apply(row, [1, 2]).tolist(),
        lambda: sampler.edited(row).tolist(),
        lambda: clone.sample(row),
        lambda: lk.Sampler(V, temperature=0, diversity=diversity).sample(row),
        lambda: lk.Pool(V, 1).sample([sampler], row[None]).tolist(),
        lambda: lk.beam_step([sampler], [row], [0], 2),
        lambda: lk.verify_draft(sampler.copy(), [row], []),
        lambda: search.advance([row])[1].tolist(),
    ]


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[:, 8:], lambda x: x.detach().numpy()[:, :32]],
    ids=["parameter", "slice", "numpy"],
)
def test_embeddings_whose_storage_has_moved_are_an_error(view):
    layer = torch.nn.Embedding(V, 64)
    calls = users_of(view(layer.weight))
    layer.share_memory()
    for call in calls:
        with pytest.raises(lk.Error, match="memory has moved"):
            call()
    assert all(call() is not None for call in users_of(layer.weight))


def shrink(layer):
    with pytest.raises(RuntimeError, match="not resizable"):
        layer.weight.untyped_storage().resize_(0)


@pytest.mark.parametrize("change", [shrink, lambda x: x.half(), lambda x: x.weight.data.set_()])
def test_embeddings_outlast_other_changes_of_their_tensor(change):
    layer = torch.nn.Embedding(V, 64)
    expected = [call() for call in users_of(layer.weight.detach().clone())]
    calls = users_of(layer.weight)
    change(layer)
    assert [call() for call in calls] == expected


@pytest.mark.parametrize("dtype", IN_PLACE)
def test_a_head_reads_a_layer_in_place_and_notices_when_it_changes(dtype):
    layer = torch.nn.Linear(40, V).to(dtype)
    states = LOGITS.reshape(-1, 2, 40).to(dtype)
    head = lk.Head(layer.weight, states, layer.bias)
    row, sampler = head.row(states[:1, :1]), lk.Sampler(V, temperature=0)
    expected = layer.weight.float() @ states[0, 0].float() + layer.bias.float()
    torch.testing.assert_close(torch.from_numpy(np.asarray(row)), expected)
    layer.load_state_dict({name: x.clone() for name, x in layer.state_dict().items()})
    assert sampler.sample(row) == expected.argmax()
    with torch.no_grad():
        layer.weight[5] *= 2
    with pytest.raises(lk.Error, match="weights have changed"):
        sampler.sample(row)
    layer.share_memory()
    with pytest.raises(lk.Error, match="memory has moved"):
        head.logits(states[0, 0])


@pytest.mark.parametrize("dtype", IN_PLACE)
def test_the_results_of_topk_make_a_sparse_row(dtype):
    logits = LOGITS[:1, 0].to(dtype).requires_grad_()
    best, total = logits.topk(100), logits.float().logsumexp(-1)
    row = lk.SparseRow(best.indices, best.values, top=True, logsumexp=total)
    sampler = lk.Sampler(V, seed=1, top_k=40)
    expected, found = sampler.copy().sample_logprobs(logits), sampler.sample_logprobs(row)
    assert (found.token, found.logprob) == (
        expected.token,
        pytest.approx(expected.logprob, abs=1e-5),
    )


def test_a_dense_bias_whose_storage_has_moved_is_an_error_until_it_is_set_again():
    bias = torch.zeros(V)
    sampler = lk.Sampler(V, temperature=0, dense_bias=bias)
    bias[7] = 100
    assert sampler.sample(LOGITS[0, 0]) == 7
    bias.share_memory_()
    with pytest.raises(lk.Error, match="memory has moved"):
        sampler.sample(LOGITS[0, 0])
    sampler.dense_bias = sampler.dense_bias
    assert sampler.sample(LOGITS[0, 0]) == 7


def test_bfloat16_is_no_output():
    with pytest.raises(TypeError, match="float32"):
        lk.softmax(LOGITS[0, 0], out=torch.empty(V, dtype=torch.bfloat16))


BESIDE_TORCH = """
import os, re, signal
{imports}
torch.set_num_threads(2)
logits = torch.randn(16, 100_000)
total = logits.exp().sum()  # starts torch's threads, which a child does not inherit

def batch_is_right():
    samplers = [logitkit.Sampler(100_000, seed=row, top_p=0.9) for row in range(16)]
    alone = [each.copy().sample(row) for each, row in zip(samplers, logits)]
    return logitkit.Pool(100_000, threads=2).sample(samplers, logits).tolist() == alone

for _ in range(2):
    if (pid := os.fork()) == 0:
        signal.alarm(120)
        os._exit(not batch_is_right())
    assert os.waitpid(pid, 0)[1] == 0
    assert batch_is_right() and logits.exp().sum() == total and torch.get_num_threads() == 2
runtimes = set(re.findall(r"/\\S*/lib[gi]?omp[^/\\s]*", open("/proc/self/maps").read()))
assert len(runtimes) == 1, runtimes
"""


@pytest.mark.parametrize(
    "imports",
    [
        "import logitkit, torch",
        "import torch, logitkit",
        "import logitkit; logitkit.Pool(2); import torch",
    ],
)
def test_it_shares_one_openmp_runtime_with_torch_and_survives_a_fork(imports):
    subprocess.run([sys.executable, "-c", BESIDE_TORCH.format(imports=imports)], check=True)
