/* Any sequence of calls that control a long generation, against the oracle. */
#include "support/oracle/control.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    play_control(&r, 200, &(control_tally){0});
    return 0;
}
