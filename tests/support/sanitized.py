"""The build with AddressSanitizer and UndefinedBehaviorSanitizer, by clang."""

from tools.dev import meson

PACKAGES = ("clang", "lld", "libclang-rt-dev", "libomp-dev")
FLAGS = "-fno-sanitize-recover=all -gline-tables-only"
BUILD = meson.NATIVE.but(
    "sanitizers",
    env={"CC": "clang", "CC_LD": "lld"},  # each program links the sanitizer's large runtime
    b_sanitize="address,undefined",
    b_lundef="false",  # clang leaves its runtime out of shared libraries
    optimization="1",
    # Forced inlining makes many copies of each loop to instrument. Without it, some cannot unroll.
    c_args=f"{FLAGS} -Dalways_inline=unused -Wno-pass-failed",
)
