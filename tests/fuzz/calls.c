/* Any sequence of calls on a sampler, with any bits for logits, ids and parameters,
 * against the oracle and against a sampler rebuilt from scratch. */
#include "support/oracle/calls.h"
#include "fuzz/target.h"
#include "support/runner.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    const char *backend = lk_backend_available(rng_below(&r, 4));
    OK(lk_backend_select(backend ? backend : "auto"));
    bool long_rows = rng_one_in(&r, 16) && size > SMALL_INPUT;
    size_t vocab = long_rows ? rng_between(&r, 2040, 4200) : rng_between(&r, 1, 70);
    play_calls(&r, vocab, long_rows ? 20 : 80, true, &(tally){0});
    return 0;
}
