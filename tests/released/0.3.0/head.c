/* Opens an index of format version 2 in each of its codes, and samples through them. They were
 * built from the weights below and the first 16 states, with the seed 7. */
#include <logitkit/head.h>
#include <stdio.h>
#include <stdlib.h>

enum { VOCAB = 100, WIDTH = 50, STATES = 24 };

static float values[VOCAB * WIDTH], bias[VOCAB], states[STATES * WIDTH];

static void must(lk_status status)
{
    if (status != LK_OK) {
        printf("%s\n", lk_status_string(status));
        exit(1);
    }
}

static void fill(float *floats, size_t n)
{
    static uint32_t random = 1;
    for (size_t i = 0; i < n; i++) {
        random = random * 1664525 + 1013904223;
        floats[i] = (float)(random >> 20) / 2048 - 1;
    }
}

static void sample_through(const lk_head_weights *weights, const char *path)
{
    static char bytes[1 << 15];
    FILE *file = fopen(path, "rb");
    must(file ? LK_OK : LK_ERR_ARGUMENT);
    const size_t size = fread(bytes, 1, sizeof bytes, file);
    (void)fclose(file);

    lk_head *head;
    lk_head_query *query;
    lk_sampler *sampler;
    lk_head_info info = {.size = sizeof info};
    must(lk_head_open(weights, bytes, size, &head));
    must(lk_head_describe(head, &info));
    must(lk_head_query_create(head, NULL, &query));
    must(lk_sampler_create(VOCAB, 1, &sampler));
    must(lk_sampler_set(sampler, LK_TOP_K, 1));
    printf("%s, at a risk of %g:", path, info.risk);

    size_t scored = 0;
    lk_head_report report = {.size = sizeof report};
    for (size_t i = 0; i < STATES; i++) {
        lk_row row;
        int32_t token;
        must(lk_head_row(query, states + i * WIDTH, &row));
        must(lk_sample(sampler, &row, NULL, &token));
        must(lk_head_query_report(query, &report));
        scored += report.scored;
        printf(" %d", (int)token);
    }
    /* An index that is misread gives false bounds, or useless ones. */
    printf("\n%zu breaches; %s\n", report.breaches,
           scored < STATES * VOCAB / 2 ? "most tokens were never scored" : "too many were scored");
    lk_sampler_destroy(sampler);
    lk_head_query_destroy(query);
    lk_head_destroy(head);
}

int main(void)
{
    fill(values, VOCAB * WIDTH);
    fill(bias, VOCAB);
    for (size_t i = 0; i < STATES * WIDTH; i++) /* each favours two tokens */
        states[i] = values[i] + values[i + VOCAB / 2 * WIDTH];
    const lk_head_weights weights = {
        .size = sizeof weights, .vocab = VOCAB, .width = WIDTH, .values = values, .bias = bias};
    sample_through(&weights, "code0.index");
    sample_through(&weights, "code1.index");
    sample_through(&weights, "code2.index");
    sample_through(&weights, "proof.index");
    return 0;
}
