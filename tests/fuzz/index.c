/* The reader of a head's index, on a good index that the input edits and cuts. The checksum is then
 * mostly mended, so that what lies behind it is reached. An index that opens must be safe to use.
 */
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "c/head/toy.h"
#include "fuzz/target.h"

enum { VOCAB = 70, WIDTH = 20, AT_SIZE = 16, AT_CHECKSUM = 24, HEADER = 128 };

static void edit(rng *r, uint8_t *bytes, size_t size)
{
    const uint32_t telling[] = {0, 1, 2, 16, 128, 0x7fffffff, 0xffffffff, 0x7f800000, 0xff7fffff};
    const size_t at = rng_below(r, (rng_one_in(r, 2) && size > HEADER ? HEADER : size) / 4) * 4;
    lk_put32(bytes + at, rng_one_in(r, 2) ? RNG_PICK(r, telling) : rng_u32(r));
}

/* As docs/internals/lm-head-index.md defines the checksum. */
static void mend(uint8_t *bytes, size_t size)
{
    lk_put64(bytes + AT_SIZE, size);
    lk_put64(bytes + AT_CHECKSUM, 0);
    lk_put64(bytes + AT_CHECKSUM, lk_hash(bytes + 64, size - 64, lk_hash(bytes, 64, 0)));
}

/* A forged index may give any token, but only of the vocabulary. */
static void use(const toy *t, const lk_head *head)
{
    lk_head_query *query = query_of(head);
    lk_sampler *sampler = NULL;
    lk_row row;
    int32_t token = -1;
    OK(lk_sampler_create(VOCAB, 0, &sampler));
    OK(lk_sampler_set(sampler, LK_TOP_K, 3));
    OK(lk_head_row(query, t->samples, &row));
    OK(lk_sample(sampler, &row, NULL, &token));
    EXPECT(token >= 0 && token < VOCAB, "token %d", token);
    all_bounds(lazy_row_of(query, t->samples), true);
    lk_sampler_destroy(sampler);
    lk_head_query_destroy(query);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static toy *t;
    static lk_head *good[TOY_CODES];
    if (!t) {
        rng r = rng_seeded(1);
        t = toy_create(&r, VOCAB, WIDTH);
        for (size_t code = 0; code < TOY_CODES; code++)
            good[code] = toy_head_in_code(t, TOY_SAMPLES, code, 0);
    }
    rng r = rng_from_bytes(bytes, size);
    const lk_head_info info = info_of(RNG_PICK(&r, good));
    size_t length = info.byte_count;
    if (rng_one_in(&r, 4))
        length = rng_one_in(&r, 2) ? rng_between(&r, 4, length + 64) : 64 * rng_between(&r, 1, 512);
    uint8_t *saved = allocate(length, 1);
    memcpy(saved, info.bytes, length < info.byte_count ? length : info.byte_count);
    for (size_t edits = rng_below(&r, 8); edits > 0; edits--)
        edit(&r, saved, length);
    const bool mended = length % 64 == 0 && !rng_one_in(&r, 4);
    if (mended)
        mend(saved, length);

    lk_head *head = NULL;
    const lk_status status = lk_head_open(&t->weights, saved, length, &head);
    const bool intact = length == info.byte_count && memcmp(saved, info.bytes, length) == 0;
    if (status == LK_OK) {
        EXPECT(intact || mended, "changed bytes were accepted");
        use(t, head);
    } else {
        EXPECT(!intact && status >= LK_ERR_FORMAT && status <= LK_ERR_MISMATCH, "refused: %s",
               lk_status_string(status));
    }
    lk_head_destroy(head);
    free(saved);
    return 0;
}
