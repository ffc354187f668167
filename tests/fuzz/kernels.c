/* Every public kernel on a row of any bits: each backend against float64, and against the others.
 */
#include "oracle/kernels.h"
#include "fuzz/target.h"
#include "support/digest.h"
#include "support/runner.h"

static test_row choose_row(rng *r)
{
    test_row row = row_random(r, rng_one_in(r, 8) ? rng_between(r, 2040, 6000) : rng_below(r, 160));
    for (size_t runs = row.row.count ? rng_below(r, 32) : 0; runs > 0; runs--) {
        size_t id = rng_below(r, row.row.count);
        size_t end = id + (rng_one_in(r, 8) ? rng_below(r, row.row.count - id) : 0);
        uint32_t bits = rng_u32(r);
        for (; id <= end; id++)
            row_set_bits(&row, id, bits);
    }
    return row;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    test_row row = choose_row(&r);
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
