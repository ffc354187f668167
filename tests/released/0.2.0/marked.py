"""Opens marked samplers that 0.2.0 pickled, when all streams gave one text. `--write` made them."""

import pickle
import sys
from pathlib import Path

import logitkit

FILE = Path("marked.pickle")
ROW = [token % 7 / 4 for token in range(40)]

if "--write" in sys.argv:
    mark = logitkit.Watermark(12345)
    made = [logitkit.Sampler(40, seed=3, stream=stream, watermark=mark) for stream in (0, 2)]
    FILE.write_bytes(pickle.dumps(made))
for sampler in pickle.loads(FILE.read_bytes()):
    again = pickle.loads(pickle.dumps(sampler))
    print([again.sample(ROW, accept=True) for _ in range(30)])
