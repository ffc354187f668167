/* Samplers with everything on that takes memory. */
#ifndef TESTS_SUPPORT_LOADED_H
#define TESTS_SUPPORT_LOADED_H

#include <logitkit/logitkit.h>

/* Both counts, n-gram blocking, DRY and mirostat's log. The caller destroys it. */
lk_sampler *indexed_sampler(size_t vocab);

/* Gives each of six lists n entries, which are the first n of `ids`. Two are of sequences. */
void set_every_plain_list(lk_sampler *s, const int32_t *ids, size_t n);
void set_every_list(lk_sampler *s, const int32_t *ids, size_t n);

/* 0, 1, 2 and so on, modulo the vocabulary, for free(). */
int32_t *counting_ids(size_t n, size_t vocab);

#endif
