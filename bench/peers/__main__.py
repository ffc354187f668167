"""python -m bench.peers LIBRARY ARGUMENT...: logitkit-bench, with every peer in its process."""

import ctypes
import gc
import importlib
import importlib.metadata
import os
import pkgutil
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

PACKAGES = ("numpy", "torch", "transformers", "xgrammar")


def _stop(error: Any) -> None:
    """An exception cannot cross the C code, and going on would report a false time."""
    traceback.print_exception(error.exc_value)
    os._exit(2)


def main(path: str, arguments: list[str]) -> int:
    # Before any peer: llama.cpp may need a newer C++ runtime than they would load.
    ctypes.CDLL(path)
    import torch

    from . import host

    library = host.load(path)
    calls: dict[str, dict[str, Any]] = {}
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)]):
        module = importlib.import_module(f"{__package__}.{entry.name}")
        for name, added in getattr(module, "CALLS", {}).items():
            calls.setdefault(name, {}).update(added)
    rivals = [host.Rival(library, name, added) for name, added in calls.items()]
    for package in PACKAGES:
        library.shim_context(package.encode(), importlib.metadata.version(package).encode())

    torch.set_num_threads(1)
    gc.freeze()  # or collections would walk all that the peers imported
    sys.unraisablehook = _stop
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    argv = [word.encode() for word in (path, *arguments)]
    with torch.inference_mode():
        status = library.bench_main(len(argv), (ctypes.c_char_p * (len(argv) + 1))(*argv))
    del rivals
    return int(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
