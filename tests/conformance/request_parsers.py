"""Compare settings_from_request with an engine's own parser, on seeded requests and defaults."""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import traceback
from collections import Counter

import numpy as np

import logitkit

from . import request_cases

SAME, UNEXPLAINED = "the same", "UNEXPLAINED"
_FAILURES_SHOWN = 10


class RefusedError(Exception):
    """By the engine."""


class LlamaServer:
    """Its parser leaves values as they came, for its samplers to read. So their results count."""

    # What logitkit refuses, though llama-server runs it. Any other refusal is a failure.
    REFUSALS = (
        "samplers must be penalties, then dry",
        "dry_multiplier must be finite, at least 0",
        "dry_allowed_length must be a whole number, at least 1",
        "mirostat_tau must be finite, above 0",
    )

    def __init__(self, words, program):
        self._words = words
        self._vocabulary = tempfile.NamedTemporaryFile(suffix=".gguf")  # noqa: SIM115
        self._write_vocabulary()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([program, self._vocabulary.name], **pipes)

    def _write_vocabulary(self):
        import gguf

        kinds = {
            token: gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED
            for token, added in self._words.added_tokens_decoder.items()
        }
        ids = range(len(self._words))
        merges = json.loads(self._words.backend_tokenizer.to_str())["model"]["merges"]
        writer = gguf.GGUFWriter(self._vocabulary.name, "gpt2")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(self._words.convert_ids_to_tokens(ids))
        writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in ids])
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_bos_token_id(self._words.eos_token_id)
        writer.add_eos_token_id(self._words.eos_token_id)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()

    def case(self, maker):
        row = np.random.default_rng(maker.getrandbits(32)).normal(size=len(self._words))
        row[maker.likely] += 6
        phrases = [maker.choices(maker.likely, k=4) for _ in range(3)]  # so that DRY acts
        history = [token for phrase in maker.choices(phrases, k=20) for token in phrase]
        turns = maker.choices([*maker.markers, *[[5]] * 12], k=30)
        return {
            "defaults": maker.for_llama_cpp(maker.choice([0, 0.15])),
            "request": maker.llama_cpp_request(),
            "row": row.astype(np.float32).tolist(),
            "history": history[: maker.randint(0, len(history))],
            "wanted": [token for turn in turns for token in turn],
        }

    def read(self, case):
        print(json.dumps(case), file=self._process.stdin, flush=True)
        found = json.loads(self._process.stdout.readline())
        if "refused" in found:
            raise RefusedError
        return found

    def compare(self, case, theirs, settings):
        assert settings.get("seed", 2**32 - 1) == theirs["seed"], "seed"
        vocab = len(self._words)
        budget = {name: x for name, x in settings.items() if name.startswith("reasoning")}
        thinker = logitkit.Sampler(vocab, temperature=0, **budget)
        rows = (np.float32(np.arange(vocab) == token) for token in case["wanted"])
        assert [thinker.sample(row, accept=True) for row in rows] == theirs["tokens"], "reasoning"

        sampler = logitkit.Sampler(vocab, **{k: x for k, x in settings.items() if k not in budget})
        sampler.prompt(case["history"])
        ours = sampler.distribution(np.float32(case["row"]))
        assert np.allclose(ours, theirs["probabilities"], rtol=2e-3, atol=2e-5), "probabilities"

    def causes(self, settings):
        """Listed differences in sampling that may apply, each with fields that take it away."""
        if settings.get("min_keep", 1) > 1 and settings.keys() & {"top_n_sigma", "mirostat"}:
            yield "stages without min_keep", {"min_keep": 0}
        if len(settings.get("reasoning_end", ())) > 1 and "reasoning_message" not in settings:
            yield "an end marker that the model has begun", {"reasoning_budget_message": "x"}


class Vllm:
    """Its SamplingParams have a sampler's names and meanings, so they are compared one by one."""

    REFUSALS = ()

    def __init__(self, words, _):
        logging.disable(logging.WARNING)
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
        from vllm.entrypoints.openai.completion.protocol import CompletionRequest

        self._words = words
        words.max_token_id = len(words) - 1
        self._routes = [
            (ChatCompletionRequest, {"messages": [{"role": "user", "content": "Hi"}]}),
            (CompletionRequest, {"prompt": "Hi"}),
        ]

    def case(self, maker):
        route = maker.randrange(len(self._routes))
        request = maker.vllm_request() | self._routes[route][1]
        return {"route": route, "defaults": maker.vllm_defaults(), "request": request}

    def read(self, case):
        from vllm.exceptions import VLLMValidationError

        try:
            request = self._routes[case["route"]][0].model_validate(dict(case["request"]))
            params = request.to_sampling_params(100, case["defaults"])
            params.update_from_generation_config({}, self._words.eos_token_id)
            params.update_from_tokenizer(self._words)
        except (ValueError, VLLMValidationError) as error:
            raise RefusedError from error
        return params

    def causes(self, settings):
        return ()

    def compare(self, case, theirs, settings):
        ours = logitkit.Sampler(len(self._words), **settings)
        numbers = ["temperature", "repetition_penalty", "frequency_penalty", "presence_penalty"]
        for name in [*numbers, "min_tokens", *(("top_p", "min_p") if ours.temperature else ())]:
            assert np.float32(getattr(ours, name)) == np.float32(getattr(theirs, name)), name
        assert not ours.temperature or ours.top_k == max(theirs.top_k, 0)
        assert settings.get("seed") == (theirs.seed and theirs.seed % 2**64)
        assert settings.get("bias", {}) == (theirs.logit_bias or {})
        assert settings.get("allowed_ids") == theirs.allowed_token_ids
        assert set(ours.banned_sequences or ()) == set(map(tuple, theirs.bad_words_token_ids or ()))
        assert not ours.min_tokens or set(ours.stop_tokens) == theirs.all_stop_token_ids
        assert settings.get("reasoning_budget") == theirs.thinking_token_budget
        loops = theirs.repetition_detection
        if loops and loops.max_pattern_size:
            wanted = loops.min_count, max(loops.min_pattern_size, 1), loops.max_pattern_size
            assert (ours.loop_count, ours.loop_min_period, ours.loop_max_period) == wanted
        else:
            assert ours.loop_count == 0


def judge(engine, peer, words, case):
    try:
        theirs = peer.read(case)
    except RefusedError:
        theirs = None
    try:
        settings = logitkit.settings_from_request(
            case["request"], engine, words, defaults=case["defaults"]
        )
    except (logitkit.ArgumentError, logitkit.UnsupportedError) as error:
        if theirs is None:
            return "both refuse it"
        listed = [start for start in peer.REFUSALS if str(error).startswith(start)]
        assert listed, error
        return f"only logitkit refuses it: {listed[0]}"
    if theirs is None:
        return "only the engine refuses it"
    try:
        peer.compare(case, theirs, settings)
    except AssertionError:
        for cause, fields in peer.causes(settings):
            judge(engine, peer, words, case | {"request": case["request"] | fields})
            return f"the same, but for {cause}"
        raise
    return SAME


def main():
    peers = {"llama.cpp": LlamaServer, "vllm": Vllm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=peers)
    parser.add_argument("source", help="the folder of the package gguf, or of vllm")
    parser.add_argument("--program", help="the build of llama_requests.cpp")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    arguments = parser.parse_args()
    sys.path.append(arguments.source)
    words = request_cases.tokenizer()
    peer, counts = peers[arguments.engine](words, arguments.program), Counter()
    for seed in range(arguments.first, arguments.first + arguments.cases):
        case = peer.case(request_cases.Maker(seed, words))
        try:
            counts[judge(arguments.engine, peer, words, case)] += 1
        except AssertionError:
            counts[UNEXPLAINED] += 1
            if counts[UNEXPLAINED] <= _FAILURES_SHOWN:
                print(f"seed {seed}: defaults {case['defaults']}, request {case['request']}")
                print(traceback.format_exc(limit=-1, chain=False))
    for verdict, count in counts.most_common():
        print(f"{count:6} {verdict}")
    return counts[UNEXPLAINED] > 0 or counts[SAME] < arguments.cases / 3


if __name__ == "__main__":
    sys.exit(main())
