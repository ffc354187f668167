"""Opens a sampler that 0.3.0 pickled in mid-thought, and goes on. `--write` made the file."""

import pickle
import sys
from pathlib import Path

import logitkit

FILE = Path("sampler.pickle")
ROW = [token % 7 / 4 for token in range(37)] + [-20.0] * 3

if "--write" in sys.argv:
    request = {"temperature": 0.9, "top_p": None, "seed": 5}
    made = logitkit.Sampler(
        40,
        **logitkit.settings_from_request(request, engine="vllm", defaults={"top_p": 0.8}),
        stream=2,
        watermark=logitkit.Watermark(12345),
        reasoning_start=[37],
        reasoning_end=[38],
        reasoning_other_ends=[[39, 1]],
        reasoning_message=[7, 14],
        reasoning_budget=12,
        reasoning_soft_budget=8,
        reasoning_soft_bias=2,
    )
    made.prompt([3, 37])
    for _ in range(6):
        made.sample(ROW, accept=True)
    FILE.write_bytes(pickle.dumps(made))
sampler = made if "--write" in sys.argv else pickle.loads(FILE.read_bytes())
print(sampler.seed, sampler.stream, sampler.top_p, sampler.reasoning_other_ends)
print(sampler.history.tolist(), [sampler.sample(ROW, accept=True) for _ in range(30)])
