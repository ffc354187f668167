/* An index as bytes: the same everywhere, usable in place, and refused clearly when it is bad. */
#include <stdlib.h>
#include <string.h>

#include "c/head/toy.h"
#include "c/kernels/guarded.h"
#include "support/digest.h"

enum { VOCAB = 70, WIDTH = 37, AT_VERSION = 12, AT_SIZE = 16, HEADER = 128 };

typedef struct {
    toy *toy;
    lk_head *head;
    uint8_t *bytes; /* a copy, with room for 64 more */
    size_t size;
} saved;

static saved save(double risk)
{
    rng r = rng_seeded(1);
    saved s = {.toy = toy_create(&r, VOCAB, WIDTH)};
    s.head = toy_head(s.toy, risk, 5);
    s.size = info_of(s.head).byte_count;
    s.bytes = memcpy(allocate(s.size + 64, 1), info_of(s.head).bytes, s.size);
    return s;
}

static void discard(saved *s)
{
    free(s->bytes);
    lk_head_destroy(s->head);
    toy_destroy(s->toy);
}

static lk_status try_to_open(const saved *s, const void *bytes, size_t size)
{
    lk_head *head = NULL;
    lk_status status = lk_head_open(&s->toy->weights, bytes, size, &head);
    assert_true((status == LK_OK) == (head != NULL));
    lk_head_destroy(head);
    return status;
}

static uint64_t digest_of(const toy *t, const lk_head *head)
{
    const lk_head_info info = info_of(head);
    uint64_t digest = 0;
    for (size_t i = 0; i < info.byte_count; i++)
        digest_add(&digest, ((const uint8_t *)info.bytes)[i]);
    lk_head_query *query = query_of(head);
    lk_lazy_row *lazy = lazy_row_of(query, t->samples);
    const float *logits = NULL;
    digest_floats(&digest, all_bounds(lazy, false), VOCAB);
    digest_floats(&digest, all_bounds(lazy, true), VOCAB);
    OK(lazy->whole(lazy, &logits));
    digest_floats(&digest, logits, VOCAB);
    lk_head_query_destroy(query);
    return digest;
}

TEST(bytes_bounds_and_logits_are_the_same_on_every_platform)
{
    uint64_t digest = 0;
    for (size_t i = 0; i <= TOY_CODES; i++) {
        saved s = save(LK_HEAD_RISK); /* the last round takes the code that the build chose */
        lk_head *head = i < TOY_CODES ? toy_head_in_code(s.toy, TOY_SAMPLES, i, 5) : NULL;
        digest_add(&digest, digest_of(s.toy, head ? head : s.head));
        lk_head_destroy(head);
        discard(&s);
    }
    EXPECT(digest == 0xd51eb2f8c769d812U, "the digest is 0x%llx", (unsigned long long)digest);
}

TEST(saved_bytes_work_in_place_at_any_alignment)
{
    saved s = save(0.25);
    const size_t offsets[] = {0, 1, 6, AT_LAST_BYTE};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        void *bytes = memcpy(guarded_array(s.size, offsets[i], 0), s.bytes, s.size);
        lk_head *head = NULL;
        OK(lk_head_open(&s.toy->weights, bytes, s.size, &head));
        const lk_head_info info = info_of(head);
        assert_true(info.bytes == bytes && info.byte_count == s.size);
        assert_true(info.vocab == VOCAB && info.width == WIDTH && info.risk == 0.25);
        assert_true(digest_of(s.toy, head) == digest_of(s.toy, s.head));
        lk_head_destroy(head);
        assert_true(guarded_release());
    }
    discard(&s);
}

TEST(every_shorter_file_is_truncated_and_a_longer_one_damaged)
{
    saved s = save(LK_HEAD_RISK);
    EXPECT_STATUS(try_to_open(&s, NULL, 0), LK_ERR_TRUNCATED);
    for (size_t size = 1; size < s.size; size += size < HEADER ? 1 : 211) {
        void *bytes = memcpy(guarded_array(size, AT_LAST_BYTE, 0), s.bytes, size);
        EXPECT_STATUS(try_to_open(&s, bytes, size), LK_ERR_TRUNCATED);
        assert_true(guarded_release());
    }
    EXPECT_STATUS(try_to_open(&s, s.bytes, s.size - 1), LK_ERR_TRUNCATED);
    EXPECT_STATUS(try_to_open(&s, s.bytes, s.size + 1), LK_ERR_DAMAGED);
    EXPECT_STATUS(try_to_open(&s, s.bytes, s.size + 64), LK_ERR_DAMAGED);
    discard(&s);
}

TEST(any_flipped_bit_is_refused_by_its_cause)
{
    saved s = save(LK_HEAD_RISK);
    for (size_t bit = 0; bit < 8 * s.size; bit += bit < 8 * HEADER ? 1 : 251) {
        const size_t at = bit / 8;
        s.bytes[at] ^= 1U << bit % 8;
        const bool raised = s.bytes[at] >> bit % 8 & 1;
        const lk_status want = at < AT_VERSION              ? LK_ERR_FORMAT
                               : raised && at < AT_SIZE     ? LK_ERR_VERSION
                               : raised && at < AT_SIZE + 8 ? LK_ERR_TRUNCATED
                                                            : LK_ERR_DAMAGED;
        EXPECT_STATUS(try_to_open(&s, s.bytes, s.size), want);
        s.bytes[at] ^= 1U << bit % 8;
    }
    OK(try_to_open(&s, s.bytes, s.size));
    EXPECT_STATUS(try_to_open(&s, "GGUF", 4), LK_ERR_FORMAT);
    discard(&s);
}

static void swap(float *a, float *b, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        const float kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

TEST(other_weights_or_another_bias_are_a_mismatch)
{
    for (size_t change = 0; change < 7; change++) {
        saved s = save(LK_HEAD_RISK);
        toy *t = s.toy;
        uint64_t before, after;
        OK(lk_head_fingerprint(&t->weights, &before));
        t->values[VOCAB * WIDTH - 1] *= change == 0 ? 1 + 0x1p-23f : 1;
        t->bias[VOCAB - 1] += change == 1;
        t->weights.bias = change == 2 ? NULL : t->bias;
        t->weights.vocab -= change == 3;
        t->weights.width -= change == 4;
        swap(t->values, t->values + WIDTH, change == 5 ? WIDTH : 0);
        swap(t->bias, t->bias + 1, change >= 5);
        OK(lk_head_fingerprint(&t->weights, &after));
        assert_true(after != before);
        EXPECT_STATUS(try_to_open(&s, s.bytes, s.size), LK_ERR_MISMATCH);
        discard(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_bounds_and_logits_are_the_same_on_every_platform),
        cmocka_unit_test(saved_bytes_work_in_place_at_any_alignment),
        cmocka_unit_test(every_shorter_file_is_truncated_and_a_longer_one_damaged),
        cmocka_unit_test(any_flipped_bit_is_refused_by_its_cause),
        cmocka_unit_test(other_weights_or_another_bias_are_a_mismatch),
    };
    return run_on_every_backend("saved head", tests, COUNT(tests));
}
