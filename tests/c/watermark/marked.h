/* Marked samplers, and a made-up model for them to write with. */
#ifndef TESTS_C_WATERMARK_MARKED_H
#define TESTS_C_WATERMARK_MARKED_H

#include <logitkit/watermark.h>

#include "support/runner.h"

enum { WORDS = 50 };

#define MARK(...) (&(lk_watermark){.size = sizeof(lk_watermark), __VA_ARGS__})

/* Over WORDS tokens. The watermark may be NULL. */
lk_sampler *marked_sampler(uint64_t seed, const lk_watermark *watermark);

/* The row after a token, or after -1 at the start. It points to `logits`. */
lk_row row_after(int32_t token, float logits[WORDS]);

/* Draws the token after the sampler's last. */
int32_t next_token(lk_sampler *s);

/* Draws and accepts n tokens. */
void write_text(lk_sampler *s, int32_t *tokens, size_t n);

lk_watermark_evidence evidence_of(const lk_watermark *watermark, const int32_t *tokens, size_t n);

#endif
