"""python -m bench.steps.peers LIBRARY VERSIONS ARGUMENT...: logitkit-bench, with every peer."""

import ctypes
import gc
import importlib.metadata
import os
import signal
import sys
import traceback
from typing import Any


def _stop(error: Any) -> None:
    """An exception cannot cross the C code, and going on would report a false time."""
    traceback.print_exception(error.exc_value)
    os._exit(2)


def main(path: str, versions: str, *arguments: str) -> int:
    os.environ["OMP_NUM_THREADS"] = "1"  # for vLLM, whose OpenMP may not be PyTorch's
    # Before any peer: llama.cpp may need a newer C++ runtime than they would load.
    library = ctypes.CDLL(path)
    import torch

    from . import host, kernels, methods, steps

    rivals = [
        host.Rival(library, "vLLM's cut", steps.vllm_cut),
        host.Rival(library, "vLLM", steps.vllm_step),
        host.Rival(library, "transformers", steps.transformers_step),
        host.Rival(library, "PyTorch", host.by_workload(kernels.TORCH | methods.TORCH)),
        host.Rival(library, "NumPy", host.by_workload(kernels.NUMPY)),
        host.Rival(library, "xgrammar", host.by_workload(kernels.XGRAMMAR)),
    ]
    for package in ("transformers", "torch", "numpy", "xgrammar"):
        versions += f", {package} {importlib.metadata.version(package)}"

    torch.set_num_threads(1)
    gc.freeze()  # or collections would walk all that the peers imported
    sys.unraisablehook = _stop
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    argv = [word.encode() for word in ("logitkit-bench", f"--software={versions}", *arguments)]
    with torch.inference_mode():
        status = library.bench_main(len(argv), (ctypes.c_char_p * (len(argv) + 1))(*argv))
    del rivals
    return int(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
