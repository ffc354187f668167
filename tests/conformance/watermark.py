"""Write with a watermark on both sides, and look for it with both detectors."""

import argparse
import ctypes
import math
import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from . import cases, libvllm
from .ours import Sampler, detect_watermark

_TEXTS, _LENGTH = 48, 100
_FOUND = 1e-6
_WHOLE_ROWS_EVERY = 24
_SHORT_ROW = 1000


def _write(rows, case, draw):
    """The last token picks the next row, so that the text has the repeats of a real one."""
    case = replace(case, output=[])
    for _ in range(_LENGTH):
        case.row = rows[case.history[-1] % len(rows)]
        case.output.append(draw(case))
    return case.output


def _is_left_to_seed(case, watermark):
    width, whole = watermark["context_width"], watermark["whole_history"]
    if len(case.output) < width:
        return whole
    text = case.history if whole else case.output
    return any(text[end - width : end] == text[-width:] for end in range(width, len(text)))


def _compare_text(library, matrix, seed, counts):
    rng = np.random.default_rng(seed)
    rows = np.array(matrix[:, : None if seed % _WHOLE_ROWS_EVERY == 0 else _SHORT_ROW])
    key, width = int(rng.integers(2**64, dtype=np.uint64)), int(rng.choice((1, 2, 3, 4, 4, 5, 9)))
    watermark = {"key": key, "context_width": width, "whole_history": seed % 2 == 1}
    scope = "all" if watermark["whole_history"] else "single_turn"
    config = {"key": key, "context_width": width, "deduplicate_contexts": scope}
    params = ({}, {"temperature": 1.2, "min_p": 0.001}, {"repetition_penalty": 1.1})[seed % 3]
    case = cases.Case("vllm", rows[0], rng.integers(_SHORT_ROW, size=8).tolist(), params=params)

    def our_draw(case):
        with Sampler(library, case, seed) as sampler:
            sampler.set_watermark(**watermark)
            return sampler.sample()

    def their_draw(case):
        token = libvllm.Request(case, watermark=config).sample()[0]
        if not _is_left_to_seed(case, watermark):
            counts["keyed tokens compared"] += 1
            counts["FAILED: another token"] += our_draw(case) != token
        return token

    def plain_draw(case):
        with Sampler(library, case, seed) as sampler:
            return sampler.sample()

    detector = libvllm.watermarking.GumbelWatermarkDetector(key, width)
    for writer, draw in (("our", our_draw), ("vLLM's", their_draw), ("unmarked", plain_draw)):
        text = _write(rows, case, draw)
        theirs, ours = detector.detect(text), detect_watermark(library, text, **watermark)
        counts["FAILED: other evidence"] += not (
            ours.scored == theirs.num_scored_tokens
            and math.isclose(ours.score, theirs.score, rel_tol=1e-12)
            and math.isclose(ours.p_value, theirs.p_value, rel_tol=1e-9)
        )
        found = theirs.p_value < _FOUND
        counts[f"{writer} texts found by both"] += found
        counts["FAILED: the wrong verdict"] += found == (writer == "unmarked")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of liblogitkit.so")
    library, counts = ctypes.CDLL(parser.parse_args().library), Counter()
    matrix, _ = cases.real_rows()["gpt2"]
    for seed in range(_TEXTS):
        _compare_text(library, matrix, seed, counts)
    print(
        f"{libvllm.VERSION}, {_TEXTS} texts of {_LENGTH} tokens from each writer, at p < {_FOUND}"
    )
    for name, count in sorted(counts.items()):
        print(f"{count:7}  {name}")
    return int(any(count for name, count in counts.items() if name.startswith("FAILED")))


if __name__ == "__main__":
    sys.exit(main())
