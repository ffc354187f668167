/* Requests of any names and values: a refusal names a field and changes nothing, and what is
 * accepted depends neither on the request before it nor on the order of its names. */
#include <logitkit/request.h>
#include <math.h>
#include <string.h>

#include "fuzz/target.h"
#include "support/floats.h"
#include "support/runner.h"

enum { MOST = 12 };

static const char *choose_name(rng *r)
{
    const lk_field_info *field = lk_field_describe(rng_below(r, 80));
    const lk_param_info *param = field ? NULL : lk_param_describe((lk_param)rng_below(r, 64));
    return field ? field->name : param ? param->name : "samplers";
}

static lk_field choose_field(rng *r, const char **words)
{
    static const double numbers[] = {0, 1, -1, 2, 0.5, 0.001, 0x1p63, -0x1p63, 0x1p64, INFINITY};
    static const char *const texts[] = {"",          "edskypmxta", "te",  "kk",    "temp", "Top-K",
                                        "penalties", "adaptive_p", "dry", "min_p", "_",    NULL};
    lk_field field = {.name = choose_name(r)};
    field.number = rng_one_in(r, 8) ? float_from_bits(rng_u32(r)) : RNG_PICK(r, numbers);
    field.text = rng_one_in(r, 2) ? NULL : RNG_PICK(r, texts);
    field.words = rng_one_in(r, 8) ? NULL : words;
    for (size_t n = rng_below(r, MOST); field.words && field.word_count < n;)
        words[field.word_count++] = RNG_PICK(r, texts);
    return field;
}

static void expect_same_settings(const lk_sampler *a, const lk_sampler *b)
{
    double x, y;
    for (int i = 0; lk_sampler_get(a, (lk_param)i, &x) == LK_OK; i++)
        EXPECT(lk_sampler_get(b, (lk_param)i, &y) == LK_OK && x == y, "parameter %d differs", i);
    lk_stage p, q;
    for (size_t i = 0; lk_sampler_get_order(a, i, &p) == LK_OK; i++)
        EXPECT(lk_sampler_get_order(b, i, &q) == LK_OK && p == q, "the orders differ");
}

/* Stable, since the later of two fields with one name counts. */
static void sort_by_name(lk_field *fields, size_t n)
{
    for (size_t i = 1; i < n; i++) {
        const lk_field field = fields[i];
        size_t place = i;
        for (; place > 0 && strcmp(fields[place - 1].name, field.name) > 0; place--)
            fields[place] = fields[place - 1];
        fields[place] = field;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    rng r = rng_from_bytes(bytes, size);
    lk_sampler *s, *expected;
    OK(lk_sampler_create(8, 0, &s));
    OK(lk_sampler_create(8, 0, &expected));
    for (int round = 0; round == 0 || r.bytes_left > 0; round++) {
        const char *words[MOST][MOST];
        lk_field fields[MOST];
        lk_request request = {sizeof request, lk_engine_name(rng_below(&r, 4)), .fields = fields};
        for (size_t n = rng_below(&r, MOST); request.n < n; request.n++)
            fields[request.n] = choose_field(&r, words[request.n]);
        request.default_count = rng_below(&r, request.n + 1);
        request.n -= request.default_count;
        request.defaults = fields + request.n;
        if (lk_sampler_set_request(s, &request) == LK_OK) {
            sort_by_name(fields, request.n);
            sort_by_name(fields + request.n, request.default_count);
            OK(lk_sampler_reset(expected));
            OK(lk_sampler_set_request(expected, &request));
        } else {
            EXPECT(request.refused && request.rule, "a refusal gives no reason");
        }
        expect_same_settings(s, expected);
        OK(lk_sampler_accept(s, (int32_t)rng_below(&r, 8)));
    }
    lk_sampler_destroy(s);
    lk_sampler_destroy(expected);
    return 0;
}
