#include "c/watermark/marked.h"

lk_sampler *marked_sampler(uint64_t seed, const lk_watermark *watermark)
{
    lk_sampler *s;
    OK(lk_sampler_create(WORDS, seed, &s));
    OK(lk_sampler_set_watermark(s, watermark));
    return s;
}

lk_row row_after(int32_t token, float logits[WORDS])
{
    for (int32_t id = 0; id < WORDS; id++)
        logits[id] = -0.125F * (float)((id * 7 + (token + 1) * 13) % WORDS);
    return (lk_row){.logits = logits, .count = WORDS};
}

int32_t next_token(lk_sampler *s)
{
    int32_t token = -1;
    float logits[WORDS];
    if (lk_sampler_length(s))
        OK(lk_sampler_history(s, lk_sampler_length(s) - 1, 1, &token));
    const lk_row row = row_after(token, logits);
    OK(lk_sample(s, &row, NULL, &token));
    return token;
}

void write_text(lk_sampler *s, int32_t *tokens, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        tokens[i] = next_token(s);
        OK(lk_sampler_accept(s, tokens[i]));
    }
}

lk_watermark_evidence evidence_of(const lk_watermark *watermark, const int32_t *tokens, size_t n)
{
    lk_watermark_evidence evidence = {.size = sizeof evidence};
    OK(lk_detect_watermark(watermark, tokens, n, &evidence));
    return evidence;
}
