/* The reader of a saved sampler, on good bytes that the input edits and cuts. The checksum is then
 * mended, so that what lies behind it is reached. A sampler that is restored must be safe to use.
 */
#include <logitkit/save.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/target.h"
#include "sampler/saved.h"
#include "support/oracle/control.h"
#include "support/runner.h"

enum { VOCAB = 9 };

static const lk_row row = {(const float[VOCAB]){1, 2, 0, 3}, .count = VOCAB};

static void use(lk_sampler *s)
{
    for (int i = 0; i < 4; i++) {
        int32_t token;
        if (lk_sample(s, &row, NULL, &token) == LK_OK)
            OK(lk_sampler_accept(s, token));
    }
    lk_sampler_loop(s);
    OK(lk_sampler_forget(s, 0, lk_sampler_length(s) / 3));
    OK(lk_sampler_rewind(s, lk_sampler_length(s) / 2));
}

static lk_sampler *with_every_list(rng *r)
{
    lk_sampler *s;
    OK(lk_sampler_create(VOCAB, 1, &s));
    OK(lk_sampler_set(s, rng_one_in(r, 2) ? LK_MIROSTAT : LK_ADAPTIVE_TARGET, 1));
    for (lk_list_name name = 0; name < LK_LISTS; name++) {
        const lk_token_list list = {(int32_t[]){name % VOCAB, 1, 3}, rng_below(r, 3),
                                    lk_list_has_lengths(name) ? (size_t[]){2, 1} : NULL,
                                    lk_list_has_values(name) ? (float[]){1, -1} : NULL};
        OK(lk_sampler_set_list(s, name, &list));
    }
    OK(lk_sampler_prompt(s, (int32_t[]){2, 1, -7, 2, 1, 3}, 6));
    use(s);
    return s;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const uint32_t telling[] = {0, 1, 2, VOCAB, 0x7fffffff, 0xffffffff, 0x3ff00000, 0x7ff00000};
    rng r = rng_from_bytes(bytes, size);
    lk_sampler *s = with_every_list(&r);
    size_t good_size;
    uint8_t *good = saved_bytes(s, &good_size);
    const size_t length = rng_one_in(&r, 4) ? LK_SEALED_UNIT * rng_between(&r, 1, 20) : good_size;
    uint8_t *damaged = memcpy(allocate(length, 1), good, lk_least(length, good_size));
    for (size_t edits = rng_below(&r, 6); edits > 0; edits--) {
        const size_t at = 4 * rng_below(&r, length / 4);
        lk_put32(damaged + at, rng_one_in(&r, 2) ? RNG_PICK(&r, telling) : rng_u32(&r));
    }
    lk_seal(&LK_SAMPLER_FORMAT, damaged, length);

    const lk_status status = lk_sampler_restore(s, damaged, length);
    EXPECT(status == LK_OK || (status >= LK_ERR_VERSION && status <= LK_ERR_MISMATCH),
           "refused: %s", lk_status_string(status));
    uint8_t *again = saved_bytes(s, &(size_t){0});
    EXPECT(status == LK_OK || memcmp(again, good, good_size) == 0, "a failure changed the sampler");
    use(s);
    free(again);
    free(damaged);
    free(good);
    lk_sampler_destroy(s);
    return 0;
}
