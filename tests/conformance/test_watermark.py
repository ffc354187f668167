"""The watermark's tokens and p-values, against vLLM's sampler and detector."""

from tools.dev import peers


def test_each_detector_finds_both_texts():
    peers.compare("vllm", "watermark")
