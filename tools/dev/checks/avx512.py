"""Every test on the AVX-512 backend, through SIMDe."""

from .. import cmocka, host
from ..outcomes import Outcome, skipped

PACKAGES = (*cmocka.PACKAGES, "libsimde-dev") if host.runs_avx2() else ()


def check() -> list[Outcome]:
    if host.runs_avx512():
        return [skipped("emulation", "this CPU runs AVX-512 itself, in the part `native`")]
    if not host.runs_avx2():
        return [skipped("AVX-512", "emulating it takes an x86-64 CPU with AVX2")]
    return cmocka.run(
        cmocka.build("simde", {"simde": "true"}),
        env={"LOGITKIT_TEST_BACKEND": "avx512", "LOGITKIT_TEST_SCALE": "0.25"},
    )
