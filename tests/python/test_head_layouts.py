"""A Head reads its weights in place, in any layout, and notices when they change."""

import tracemalloc

import numpy as np
import pytest
from reference import close, unaligned
from small_model import SAMPLES, UNSEEN, WEIGHTS, D, V, assert_same_tokens

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore:these weights are not rows")


LAYOUTS = {
    "plain": np.copy,
    "unaligned": unaligned,
    "unaligned f16": lambda w: unaligned(w.astype(np.float16)),
    "float64": lambda w: w.astype(np.float64),
    "transposed": np.asfortranarray,
    "transposed f16": lambda w: np.asfortranarray(w, np.float16),
    "strided": lambda w: np.repeat(w, 2, axis=1)[:, ::2],
    "reversed": lambda w: w[::-1].copy()[::-1],
    "byte-swapped": lambda w: w.astype(w.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_are_never_copied_and_a_write_is_refused_or_soon_found(layout):
    weights = LAYOUTS[layout](WEIGHTS)
    earlier_view, sampler = weights[:], lk.Sampler(V, temperature=0)
    tracemalloc.start()
    head = lk.Head(weights, SAMPLES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < WEIGHTS.nbytes / 4
    close(head.logits(UNSEEN[0]), weights.astype(np.float64) @ UNSEEN[0])
    assert_same_tokens(head, UNSEEN)

    with pytest.raises(ValueError, match="read-only"):
        weights[7] = 0
    token = head.logits(UNSEEN[0]).argmin()
    earlier_view[token] = 5 * UNSEEN[0]
    assert head.logits(UNSEEN[0]).argmax() == token
    with pytest.raises(lk.Error, match="weights have changed"):
        for _ in range(V // 16 + 2):
            sampler.sample(head.row(UNSEEN[0]))
    earlier_view[token] = WEIGHTS[token]
    assert_same_tokens(head, UNSEEN[:3])


@pytest.mark.parametrize("layout", ["plain", "float64", "transposed"])
@pytest.mark.filterwarnings("ignore:these weights")
def test_a_changed_row_is_found_though_no_step_scores_it(layout):
    weights = LAYOUTS[layout](WEIGHTS)
    earlier_view, sampler = weights[:], lk.Sampler(V, temperature=0)
    head = lk.Head(weights, SAMPLES)
    sampler.sample(head.row(UNSEEN[0]))
    earlier_view[head.logits(UNSEEN[0]).argmin(), 0] += 1e-3
    with pytest.raises(lk.Error, match="weights have changed"):
        for _ in range(2048 + 1):
            sampler.sample(head.row(UNSEEN[0]))


def test_a_slow_layout_gets_a_warning_and_integers_an_error():
    with pytest.warns(UserWarning, match="ascontiguousarray"):
        lk.Head(np.asfortranarray(WEIGHTS[:70]), None)
    with pytest.raises(TypeError, match="array of floats"):
        lk.Head(np.ones((70, D), np.int8), None)


def test_weights_are_writable_again_once_their_last_head_is_gone():
    flat = WEIGHTS[:100].flatten()
    whole, part = flat.reshape(100, D), flat.reshape(100, D)[:70]
    heads = [lk.Head(part, None)]
    assert (flat.flags.writeable, part.flags.writeable) == (True, False)
    heads += [lk.Head(whole, None), lk.Head(whole, None)]
    del heads[:2]
    assert not flat.flags.writeable and not whole.flags.writeable
    heads.clear()
    assert flat.flags.writeable and whole.flags.writeable and part.flags.writeable
    whole.flags.writeable = False
    lk.Head(whole, None)
    assert flat.flags.writeable and not whole.flags.writeable
