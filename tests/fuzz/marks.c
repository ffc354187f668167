/* Any sequence of calls on a sampler with a watermark, against the oracle. */
#include "support/oracle/marks.h"
#include "fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    play_marks(&r, 200, &(mark_tally){0});
    return 0;
}
