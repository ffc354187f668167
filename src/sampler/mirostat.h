/* Mirostat: a cut whose depth, mu, is learnt from how surprising each accepted token was. */
#ifndef LK_SAMPLER_MIROSTAT_H
#define LK_SAMPLER_MIROSTAT_H

#include "select/sums.h"

typedef struct {
    double mu;       /* infinite while it follows tau */
    int32_t drawn;   /* the last token drawn since the history changed, or -1 */
    double surprise; /* -log2 of its probability */
} lk_mirostat;

#define LK_MIROSTAT_START ((lk_mirostat){INFINITY, -1, 0})

/* Version 2 keeps the tokens whose log-probability reaches this. */
double lk_mirostat_log_threshold(const lk_sampler *s);

/* Version 1 keeps the best k, by a fit to the first tokens in rank. */
#define LK_MIROSTAT_FIT ((size_t)100)
size_t lk_mirostat_k(const lk_sampler *s, const lk_list *ranked, double temperature);

/* A survivor was chosen. */
void lk_mirostat_note(lk_sampler *s, lk_run *run, int32_t token, lk_scratch scratch);

/* The history has grown, by this token at `position` and perhaps more. */
void lk_mirostat_learn(lk_sampler *s, int32_t token, size_t position);

/* The last n tokens are about to be taken back. */
void lk_mirostat_rewind(lk_sampler *s, size_t n);

/* Appends a token again that was taken back, and gives mu the value that it had after it. The
 * history had `slots` in use then, and `mu` is what it was at their end. */
void lk_mirostat_replay(lk_sampler *s, int32_t token, size_t slots, double mu);

#endif
