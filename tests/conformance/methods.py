"""python -m tests.conformance.methods beams|guidance LIBRARY: ours beside transformers, on gpt2.

Our beam search drives the model and reorders its cache itself, as an engine would. It must give
generate's hypotheses. One that differs passes only if two scores that it had to rank were within
rounding of each other, and is then reported as a near-tie.
"""

import ctypes
import itertools
import sys
from ctypes import byref, c_double, c_int, c_size_t, c_void_p

import numpy as np
import torch
import transformers

from .cases import Case
from .ours import Row, Sampler, pointer

MODEL = "openai-community/gpt2"
PROMPTS = (
    "The capital of France is",
    "Once upon a time, in a small village,",
    "def add(a, b):",
    "The best way to learn a language is",
    "Water boils at",
    "She opened the letter and",
    "In 1969, the first",
    "Q: What is a prime number?\nA:",
    "The committee decided that",
    "one, two, three, one, two, three,",
    "Thank you for",
    "The price of oil rose",
    "To make bread, you need",
    "It was raining, so",
    "Scientists have found that",
    "The match ended with",
    "Dear Sir or Madam,",
    "A computer's memory holds",
    "The river flows from",
    "I do not know",
)
MAX_TOKENS = 16
# generate runs the prompt once for each beam and we run it once, which moves gpt2's logprobs by up
# to 2e-4 a step.
NEAR_TIE = 5e-4
EARLY_STOPPING = (False, True, "never")  # by lk_early_stopping


class _Settings(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("size", "width", "max_tokens")),
        ("length_penalty", c_double),
        ("early_stopping", c_int),
    )


class _Hypothesis(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("tokens", ctypes.POINTER(ctypes.c_int32)),
        ("length", c_size_t),
        ("logprob", c_double),
        ("score", c_double),
        ("stopped", ctypes.c_bool),
    )


def _must(status):
    if status != 0:
        raise RuntimeError(f"the library failed with status {status}")


def _rows(logits):
    return (Row * len(logits))(*(Row(pointer(row), row.size) for row in logits))


def _settings_for(index, tokenizer):
    """generate's arguments. Most prompts also stop at a full stop or a new line, so that
    hypotheses finish at many lengths."""
    stops = [tokenizer.eos_token_id, *tokenizer(".\n").input_ids[: index % 3]]
    return {
        "num_beams": (4, 4, 3, 5)[index % 4],
        "no_repeat_ngram_size": 2 + index % 2,
        "repetition_penalty": (1.2, 1.5, 1.1)[index // 2 % 3],
        "length_penalty": (1.0, 2.0, 0.6, 0.0, -0.5)[index % 5],
        "early_stopping": EARLY_STOPPING[index // 3 % 3],
        "min_new_tokens": 3 * (index % 7 == 1),
        "eos_token_id": stops,
    }


def _start(library, vocab, prompt, given):
    params = {name: given[name] for name in ("no_repeat_ngram_size", "repetition_penalty")}
    case = Case(
        row=np.zeros(vocab, np.float32),
        preset="transformers",
        params={**params, "min_tokens": given["min_new_tokens"]},
        lists={"stop_tokens": given["eos_token_id"]},
        prompt=prompt,
    )
    settings = _Settings(
        ctypes.sizeof(_Settings),
        given["num_beams"],
        MAX_TOKENS,
        given["length_penalty"],
        EARLY_STOPPING.index(given["early_stopping"]),
    )
    beams = c_void_p()
    with Sampler(library, case) as sampler:
        _must(library.lk_beams_create(sampler.handle, byref(settings), byref(beams)))
    return beams


def _our_search(library, workspace, model, prompt, given):
    beams = _start(library, model.config.vocab_size, prompt, given)
    parents, tokens = np.zeros((2, given["num_beams"]), np.int32)
    output = model(torch.tensor([prompt]), logits_to_keep=1)
    while True:
        logits = np.ascontiguousarray(output.logits[:, -1].numpy())
        arguments = _rows(logits), c_size_t(len(logits)), workspace
        _must(library.lk_beams_advance(beams, *arguments, pointer(parents), pointer(tokens)))
        live = library.lk_beams_live(beams)
        if live == 0:
            break
        cache = output.past_key_values
        cache.reorder_cache(torch.tensor(parents[:live]).long())
        output = model(torch.tensor(tokens[:live, None]).long(), past_key_values=cache)

    found, hypothesis = [], _Hypothesis(ctypes.sizeof(_Hypothesis))
    for index in range(library.lk_beams_finished(beams)):
        _must(library.lk_beams_get_finished(beams, c_size_t(index), byref(hypothesis)))
        found.append((hypothesis.tokens[: hypothesis.length], hypothesis.score))
    library.lk_beams_destroy(beams)
    return found


def _closest_call(steps, given):
    """The least gap between neighbours among the continuations that decide a step."""
    width, stops = given["num_beams"], torch.tensor(given["eos_token_id"])
    scores, gap = torch.tensor([0.0] + [-np.inf] * (width - 1), dtype=torch.float64), np.inf
    for step in steps:
        totals = step + scores[:, None]
        best = totals.flatten().topk(width + 1).values
        going = totals.index_fill(1, stops, -np.inf).flatten().topk(width + 1).values
        gap = min(gap, float(best[-2] - best[-1]), float(going[-2] - going[-1]))
        scores = going[:width]
    return gap


def _their_search(model, prompt, given):
    output = model.generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=MAX_TOKENS,
        num_return_sequences=given["num_beams"],
        return_dict_in_generate=True,
        output_scores=True,
        pad_token_id=given["eos_token_id"][0],
        **given,
    )
    lengths = (output.beam_indices >= 0).sum(1).tolist()
    added = output.sequences[:, len(prompt) :].tolist()
    tokens = [row[:n] for row, n in zip(added, lengths, strict=True)]
    scores = output.sequences_scores.tolist()
    gaps = [a - b for a, b in itertools.pairwise(scores)]
    return list(zip(tokens, scores, strict=True)), min(_closest_call(output.scores, given), *gaps)


def beams(library, workspace, model, tokenizer):
    same = near_ties = hypotheses = stopped = 0
    worst = 0.0
    for index, text in enumerate(PROMPTS):
        prompt, given = tokenizer(text).input_ids, _settings_for(index, tokenizer)
        ours = _our_search(library, workspace, model, prompt, given)
        theirs, gap = _their_search(model, prompt, given)
        if [tokens for tokens, _ in ours] == [tokens for tokens, _ in theirs]:
            same += 1
            hypotheses += len(ours)
            stopped += sum(tokens[-1] in given["eos_token_id"] for tokens, _ in ours)
            errors = (abs(a / b - 1) for (_, a), (_, b) in zip(ours, theirs, strict=True))
            worst = max(worst, *errors)
            continue
        near_ties += gap < NEAR_TIE
        print(f"{'near-tie' if gap < NEAR_TIE else 'DIFFERENT'}: {text!r} under {given}")
        print(f"  closest scores {gap:.1e} apart\n  ours   {ours}\n  theirs {theirs}")
    print(f"{len(PROMPTS)} prompts: {same} the same, {near_ties} near-ties")
    print(f"{hypotheses} hypotheses, {stopped} ended by a stop token; scores within {worst:.1e}")
    return same + near_ties == len(PROMPTS) and worst < NEAR_TIE


def _log_softmax_error(row):
    row = torch.as_tensor(row)
    return float((row.log_softmax(0) - row.double().log_softmax(0)).abs().max())


def guidance(library, workspace, model, tokenizer):
    """Three steps for each prompt, against the last token alone or a negative prompt."""
    scales = (1.5, 3.0, 0.5, 1.0, 7.5)
    worst, unexplained, rows, same_best = 0.0, 0.0, 0, 0
    for index, text in enumerate(PROMPTS):
        scale, ids = scales[index % len(scales)], tokenizer(text, return_tensors="pt").input_ids
        negative = tokenizer(PROMPTS[index - 1], return_tensors="pt").input_ids
        negative = negative if index % 2 else ids[:, -1:]
        processor = transformers.UnbatchedClassifierFreeGuidanceLogitsProcessor(
            scale, model, negative
        )
        seen = [np.zeros(model.config.vocab_size, np.float32)]  # at scale 1 it runs no model
        for _ in range(3):
            conditional = model(ids, logits_to_keep=1).logits[:, -1]
            with model.register_forward_hook(
                lambda _model, _ids, output, seen=seen: seen.append(output.logits[0, -1].numpy())
            ):
                theirs = processor(ids, conditional)[0].numpy()
            ours, pair = np.empty_like(theirs), _rows([conditional[0].numpy(), seen[-1]])
            arguments = workspace, c_double(scale), pointer(ours)
            _must(library.lk_guidance(byref(pair[0]), byref(pair[1]), *arguments))
            # Both terms' rounding grows with their weights.
            error = np.abs(ours - theirs).max() / (abs(scale) + abs(1 - scale))
            own = max(_log_softmax_error(conditional[0]), _log_softmax_error(seen[-1]))
            worst, unexplained = max(worst, error), max(unexplained, error - own)
            rows += 1
            same_best += ours.argmax() == theirs.argmax()
            ids = torch.cat([ids, torch.tensor([[ours.argmax()]])], 1)
    print(f"{rows} rows, {same_best} with the same best token")
    print(f"logits within {worst:.1e} times |scale| + |1 - scale|")
    print(f"beyond the error of PyTorch's own log_softmax: {unexplained:.1e}")
    return same_best == rows and unexplained < 1e-5


def main(part, path):
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    library, workspace = ctypes.CDLL(path), c_void_p()
    _must(library.lk_workspace_create(c_size_t(model.config.vocab_size), byref(workspace)))
    run = {"beams": beams, "guidance": guidance}[part]
    return int(
        not run(library, workspace, model, transformers.AutoTokenizer.from_pretrained(MODEL))
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
