/* Every public kernel on a row of any bits: each backend against float64, and against the others.
 */
#include "support/oracle/kernels.h"
#include "fuzz/target.h"
#include "support/digest.h"
#include "support/runner.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    bool long_row = rng_one_in(&r, 8) && size > SMALL_INPUT;
    size_t count = long_row ? rng_between(&r, 2040, 6000) : rng_below(&r, 160);
    test_row row = row_random(&r, count);
    row_scribble(&r, &row);
    uint64_t scalar = 0;
    for (size_t i = 0; lk_backend_available(i); i++) {
        OK(lk_backend_select(lk_backend_available(i)));
        rng same_choices = r;
        uint64_t digest = compare_kernels(&row, &same_choices, &(tally){0});
        digest_add(&digest, compare_exp_and_log(&row));
        if (i == 0)
            scalar = digest;
        EXPECT(digest == scalar, "%s differs from scalar", lk_backend());
    }
    row_free(&row);
    return 0;
}
