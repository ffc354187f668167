import gc
import itertools
import weakref

import numpy as np
import pytest
from reference import close, log_softmax, noise, softmax, unaligned

import logitkit as lk

V = 50
P, Q, R = noise(3, V)
PLAUSIBLE = softmax(P) >= 0.05 * softmax(P).max()
EMBEDDINGS = noise(V, 9, seed=1)


def cosines(a, b):
    return (a @ b.T) / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


def only_plausible(scores):
    return np.where(PLAUSIBLE, scores, -np.inf)


def test_contrasts_follow_their_formulas():
    found = lk.contrast(P, Q, alpha=0.05, amateur_temperature=2)
    close(found, only_plausible(log_softmax(P) - log_softmax(Q / 2)))
    close(lk.contrast_logits(P, Q, alpha=0.05, beta=0.3), only_plausible(1.3 * P - 0.3 * Q))
    out = Q.copy()
    lk.guidance(P, out, scale=1.5, out=out)
    close(out, log_softmax(Q) + 1.5 * (log_softmax(P) - log_softmax(Q)))
    assert np.array_equal(np.isfinite(lk.guidance(P, Q, P > 0, scale=2)), P > 0)


@pytest.mark.parametrize("gather", [list, np.stack])
def test_dola_contrasts_with_the_farthest_layer(gather):
    def divergence(p, q):
        return sum((x * np.log(2 * x / (p + q))).sum() / 2 for x in (p, q))

    layers = [P + Q / 9, -P, P / 2]
    result = lk.dola(P, gather(layers), alpha=0.05)
    close(result.divergences, [divergence(softmax(P), softmax(layer)) for layer in layers])
    assert result.layer == 1
    close(result.logits, only_plausible(log_softmax(P) - log_softmax(-P)))


@pytest.mark.parametrize(
    "embeddings",
    [EMBEDDINGS, np.tile(EMBEDDINGS, 2)[:, :9], np.broadcast_to(EMBEDDINGS[0], (V, 9))],
    ids=["plain", "strided", "broadcast"],
)
def test_diversity_as_a_kernel_and_as_a_setting(embeddings):
    diversity, output = lk.Diversity(embeddings, strength=3, candidates=10, window=2), [4, 5, 6]
    expected = P - 3 * cosines(embeddings, embeddings[[5, 6]]).max(axis=1).clip(0)
    expected[np.argsort(-P)[10:]] = -np.inf
    close(diversity.apply(P, output), expected)
    sampler = lk.Sampler(V, diversity=diversity)
    sampler.accept(output)
    close(sampler.edited(P), expected)
    assert sampler.trace(P, top_n=11).tokens[10].reason == "diversity cut it"
    sampler.diversity = None
    assert np.array_equal(sampler.edited(P), P)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_embeddings_at_an_odd_address_are_read_in_place(dtype):
    def penalised(diversity):
        return diversity.apply(P, [4, 5]).tolist()

    embeddings = unaligned(EMBEDDINGS.astype(dtype))
    diversity = lk.Diversity(embeddings, strength=3)
    before = penalised(diversity)
    assert before == penalised(lk.Diversity(embeddings.copy(), strength=3))
    embeddings[5] *= -1
    assert before != penalised(diversity) == penalised(lk.Diversity(embeddings.copy(), strength=3))


@pytest.mark.parametrize(
    "derive", [lk.Sampler.copy, lambda sampler: lk.BeamSearch(sampler, width=2, max_tokens=2)]
)
def test_embeddings_live_as_long_as_anything_reads_them(derive):
    embeddings = EMBEDDINGS.copy()
    alive = weakref.ref(embeddings)
    derived = derive(lk.Sampler(V, diversity=lk.Diversity(embeddings, strength=1)))
    del embeddings
    gc.collect()
    assert alive() is not None
    del derived
    gc.collect()
    assert alive() is None


def test_mmr_and_contrastive_search_avoid_what_is_chosen():
    candidates, context, relevance = EMBEDDINGS[:8], EMBEDDINGS[8:11], softmax(P[:8])
    expected = 0.4 * relevance - 0.6 * cosines(candidates, context).max(axis=1)
    pick, scores = lk.contrastive_search(candidates, relevance, context, alpha=0.6)
    assert (
        pick == expected.argmax() == lk.mmr(candidates, relevance, 1, alpha=0.6, chosen=context)[0]
    )
    close(scores, expected)
    picks, scores = lk.mmr([[1, 0], [1, 0], [0, 1]], [0.9, 0.8, 0.2], 99)
    assert picks.tolist() == [0, 2, 1]
    close(scores, [0.45, 0.1, -0.1])


def test_a_beam_step_ranks_all_continuations():
    totals = np.stack([log_softmax(P) - 1, log_softmax(Q) - 0.5])
    best = np.argsort(-totals, axis=None)[:5]
    found = lk.beam_step([lk.Sampler(V), lk.Sampler(V)], np.stack([P, Q]), [-1, -0.5], 5)
    assert [(each.beam, each.token) for each in found] == [divmod(i, V) for i in best]
    close([each.score for each in found], totals.flat[best])


def test_a_wide_beam_search_finds_the_best_sequence():
    after = noise(4, 4, seed=2)  # a model that sees the last token only
    search = lk.BeamSearch(lk.Sampler(4), width=16, max_tokens=3)
    paths = [[0]]
    while not search.done:
        assert [beam.tokens for beam in search.live] == [path[1:] for path in paths]
        parents, tokens = search.advance(after[[path[-1] for path in paths]])
        paths = [[*paths[parent], token] for parent, token in zip(parents, tokens, strict=True)]

    def logprob(tokens):
        return sum(log_softmax(after[a])[b] for a, b in itertools.pairwise([0, *tokens]))

    best, found = max(itertools.product(range(4), repeat=3), key=logprob), search.finished[0]
    assert (found.tokens, found.stopped) == (list(best), False)
    close([found.logprob, found.score], [logprob(best), logprob(best) / 3])
    with pytest.raises(lk.ArgumentError, match="done"):
        search.advance(after)


def test_a_greedy_draft_is_accepted_up_to_its_first_mistake():
    target = lk.Sampler(V, temperature=0)
    assert lk.verify_draft(target, [P, Q, R], [P.argmax(), Q.argmin()]) == (1, Q.argmax())
    assert target.length == 2
    assert lk.verify_draft(target, [P], [], [P < 0]) == (0, np.where(P < 0, P, -99).argmax())


def test_speculation_follows_the_target():
    p, q = np.log(np.array([[0.1, 0.45, 0.45], [0.5, 0.25, 0.25]], np.float32))
    counts = np.zeros(3)
    for seed in range(2000):
        target, drafter = lk.Sampler(3, seed=seed), lk.Sampler(3, seed=seed)
        draft = [drafter.sample(q, accept=True)]
        verdict = lk.verify_draft(target, [p, p], draft, draft_logits=[q], draft_sampler=drafter)
        assert target.length == drafter.length == verdict.accepted + 1
        counts[draft[0] if verdict.accepted else verdict.token] += 1
    expected = 2000 * np.exp(p)
    assert ((counts - expected) ** 2 / expected).sum() < 13.8  # chi-square, 2 degrees, 0.1%


SAMPLER = lk.Sampler(V)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lk.contrast(P, Q[:-1]), "50 and 49 logits"),
        (lambda: lk.contrast(P, Q, alpha=2), "alpha must be from 0 to 1"),
        (lambda: lk.dola(P, []), "at least one row"),
        (lambda: lk.dola(P, Q), "must be a matrix"),
        (
            lambda: lk.Sampler(V + 1, diversity=lk.Diversity(EMBEDDINGS, strength=1)),
            "50 embeddings",
        ),
        (lambda: lk.mmr(EMBEDDINGS, P[:3], 1), "50 candidates, but 3"),
        (lambda: lk.mmr(EMBEDDINGS, P, 1, chosen=EMBEDDINGS[:, :3]), "9 and 3"),
        (lambda: lk.mmr(EMBEDDINGS * np.inf, P, 2), "a vector holds"),
        (lambda: lk.beam_step([SAMPLER], [P, Q], [0], 1), "1 samplers, but 2 rows"),
        (lambda: lk.beam_step([SAMPLER], [P], [np.nan], 1), "finite"),
        (lambda: lk.BeamSearch(SAMPLER, width=0, max_tokens=1), "width must be from 1"),
        (lambda: lk.BeamSearch(SAMPLER, width=2, max_tokens=1).advance([P, Q]), "1 live beams"),
        (lambda: lk.verify_draft(SAMPLER, [P], [1]), "need 2 rows"),
        (lambda: lk.verify_draft(SAMPLER, [P[:3]], []), "shorter than the vocab"),
        (lambda: lk.verify_draft(SAMPLER, [P], [], draft_sampler=SAMPLER), "another sampler"),
    ],
)
def test_a_bad_argument_says_what_is_wrong(call, words):
    with pytest.raises(lk.Error, match=words):
        call()


def test_a_bad_embedding_is_not_blamed_on_the_logits_alone():
    sampler = lk.Sampler(V, diversity=lk.Diversity(EMBEDDINGS * np.nan, strength=1))
    sampler.accept(1)
    with pytest.raises(lk.NanError, match="embedding"):
        sampler.sample(P)
    with pytest.raises(lk.BatchError, match="embedding"):
        lk.Pool(V, threads=1).sample([sampler], [P])


def test_a_choice_among_no_candidates_says_so():
    with pytest.raises(lk.EmptyError, match="no candidate"):
        lk.mmr(EMBEDDINGS[:0], [], 1)
    with pytest.raises(lk.EmptyError, match="no candidate"):
        lk.contrastive_search(EMBEDDINGS[:1], [-np.inf], EMBEDDINGS)
