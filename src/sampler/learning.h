/* What a sampler learns from the tokens that it accepts. The history logs each value as it was
 * before each token that changed it, so a rewind can put it back. */
#ifndef LK_SAMPLER_LEARNING_H
#define LK_SAMPLER_LEARNING_H

#include "history/history.h"
#include "select/sums.h"

/* What accepting a token would teach. */
typedef struct {
    int32_t token;   /* or -1 */
    int32_t teaches; /* the value that it changes */
    double outcome;  /* its surprise for mirostat, or its probability for adaptive-p */
} lk_feedback;

typedef struct {
    /* LK_MU and LK_MEAN_PROBABILITY are infinite until they are first learnt, and follow their
     * parameters meanwhile. LK_REASONED is -1 outside reasoning. */
    double values[LK_LOGS];

    /* The last token that was drawn, and that was scored, since the history changed. */
    lk_feedback drawn, scored;
} lk_learnt;

#define LK_NOTHING_LEARNT \
    ((lk_learnt){{INFINITY, INFINITY, -1}, .drawn.token = -1, .scored.token = -1})

/* ---- mirostat.c: a cut whose depth, mu, follows how surprising the accepted tokens were ---- */

/* Version 2 keeps the tokens whose log-probability reaches this. */
double lk_mirostat_log_threshold(const lk_sampler *s);

/* Version 1 keeps the best k, by a fit to the first tokens in rank. */
#define LK_MIROSTAT_FIT ((size_t)100)
size_t lk_mirostat_k(const lk_sampler *s, const lk_list *ranked, double temperature);

double lk_mirostat_surprise(lk_run *run, int32_t token, lk_scratch scratch);
double lk_mirostat_next_mu(const lk_sampler *s, double surprise);

/* ---- adaptive.c: adaptive-p favours the tokens whose probability is near a target ---- */

bool lk_adaptive_is_on(const lk_sampler *s);

/* Replaces the logits of a list of the run's survivors. If `probabilities` is not NULL, it gets
 * those that they had, by id. */
void lk_adaptive_transform(const lk_sampler *s, lk_run *run, const lk_list *list,
                           float *probabilities, lk_scratch scratch);

double lk_adaptive_next_mean(const lk_sampler *s, double probability);

/* ---- reasoning.c: how far the model is into a thought ---- */

/* LK_REASONED after the token at a position, from its value before that token. */
double lk_reasoning_next(const lk_sampler *s, double value, size_t position);

/* Whether a saved value of LK_REASONED makes sense. */
bool lk_reasoning_could_be(double value);

/* Counts anew from the history, for new markers. */
void lk_reasoning_reread(lk_sampler *s);

/* ---- learning.c ---- */

/* Of one of a step's survivors. */
lk_feedback lk_feedback_of(const lk_sampler *s, lk_run *run, int32_t token, lk_scratch scratch);

/* Keeps a drawn token's feedback until it is accepted, and uses up the draw's random number. */
void lk_record_draw(lk_sampler *s, lk_feedback feedback);

/* The history has grown by n tokens. */
void lk_learning_append(lk_sampler *s, size_t n, bool as_prompt);

/* The last n tokens are about to be taken back. */
void lk_learning_rewind(lk_sampler *s, size_t n);

/* Appends a token again that was taken back, and learns from it what was learnt then. The history
 * had `slots` in use before that rewind, and `at_end` had been learnt. */
void lk_learning_replay(lk_sampler *s, int32_t token, size_t slots, const lk_learnt *at_end);

#endif
