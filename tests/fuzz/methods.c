/* Every several-row method on rows, vectors and numbers of any bits: each backend against the
 * others, and against what the methods promise of any result. */
#include "faults/tour.h"
#include "fuzz/target.h"
#include "support/runner.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    size_t vocab = rng_one_in(&r, 16) ? rng_between(&r, 2040, 4200) : rng_between(&r, 1, 160);
    tour_digest scalar = {0};
    for (size_t i = 0; lk_backend_available(i); i++) {
        OK(lk_backend_select(lk_backend_available(i)));
        tour *t = tour_create(r, vocab, true);
        tour_run_methods(t);
        tour_digest digest = tour_finish(t);
        if (i == 0)
            scalar = digest;
        EXPECT(digest.plain == scalar.plain && digest.sleef == scalar.sleef,
               "%s differs from scalar", lk_backend());
    }
    return 0;
}
