/* Every several-row method on rows, vectors and numbers of any bits: each backend against the
 * others, and against what the methods promise of any result. */
#include "fuzz/target.h"
#include "support/runner.h"
#include "support/tour.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    bool long_rows = rng_one_in(&r, 16) && size > SMALL_INPUT;
    size_t vocab =
        long_rows ? rng_between(&r, 2040, 4200) : rng_between(&r, 1, size > SMALL_INPUT ? 160 : 40);
    tour_digest scalar = {0};
    for (size_t i = 0; lk_backend_available(i); i++) {
        OK(lk_backend_select(lk_backend_available(i)));
        tour *t = tour_create(r, vocab, true);
        for (size_t method = 0; method < TOUR_METHODS; method++)
            if (size > SMALL_INPUT || method == size % TOUR_METHODS)
                tour_run_method(t, method);
        tour_digest digest = tour_finish(t);
        if (i == 0)
            scalar = digest;
        EXPECT(digest.plain == scalar.plain && digest.sleef == scalar.sleef,
               "%s differs from scalar", lk_backend());
    }
    return 0;
}
