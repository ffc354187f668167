"""Every test on the NEON backend, under QEMU."""

from .. import cmocka, cross, host
from ..outcomes import Outcome, skipped

PACKAGES = cmocka.PACKAGES if host.ARM64 else (*cmocka.PACKAGES, *cross.ARM64.packages)


def check() -> list[Outcome]:
    if host.ARM64:
        return [skipped("emulation", "this CPU runs NEON itself, in the part `native`")]
    try:
        cross_file = cross.ARM64.cross_file()
    except cross.UnavailableError as error:
        return [skipped("NEON", str(error))]
    return cmocka.run(
        cmocka.build("neon", cross_file=cross_file),
        env={"LOGITKIT_TEST_BACKEND": "neon", "LOGITKIT_TEST_SCALE": "0.1"},
        emulator=cross.ARM64.emulator,
    )
