/* The table of stages, and what follows from it for one sampler before any logit is read. */
#ifndef LK_STEP_PLAN_H
#define LK_STEP_PLAN_H

#include "sampler/sampler.h"
#include "select/cuts.h"

typedef struct lk_step lk_step;

/* What decides where a stage cuts. This only picks the faster path; LK_BY_ALL is always safe. */
typedef enum {
    LK_BY_NOTHING, /* it is no cut */
    LK_BY_COUNT,   /* it keeps at most so many of the best */
    LK_BY_BEST,    /* the best logit alone */
    LK_BY_TOTAL,   /* the total weight */
    LK_BY_ALL
} lk_cut_basis;

enum {
    LK_DROPS_BEST = 1, /* it may drop the best token, so greedy cannot skip it */
    LK_NEEDS_ALL = 2,  /* it must not run while any survivor is in doubt */
    LK_REPLACED = 4,   /* it is off while mirostat is on */
    LK_MOVES = 8 /* it gives the survivors new logits or a new temperature, even if they are one */
};

typedef struct {
    int id; /* an lk_stage, or one of the two below */
    const char *name;
    bool (*run)(lk_step *step, double value, lk_scratch scratch);
    lk_param param;
    int off; /* it is off while its parameter is this, or less than 0 */
    lk_cut_basis basis;
    unsigned traits;
} lk_stage_info;

/* These come last, and no order can list them. Their numbers are in saved samplers. */
enum { LK_STAGE_MIROSTAT = 100, LK_STAGE_ADAPTIVE_P };
#define LK_ALL_STAGES (LK_STAGES + 2)

extern const lk_stage_info lk_stage_table[LK_ALL_STAGES];

#define LK_STAGES_END (lk_stage_table + LK_ALL_STAGES)
#define FOR_EACH_STAGE(each) \
    for (const lk_stage_info *each = lk_stage_table; each < LK_STAGES_END; each++) /* NOLINT */

static inline bool lk_temperature_is_dynamic(const lk_sampler *s)
{
    return lk_param_of(s, LK_DYNATEMP_RANGE) > 0;
}

static inline size_t lk_top_h_tokens(const lk_sampler *s)
{
    return lk_greatest(lk_size_of(s, LK_MIN_KEEP), LK_TOP_H_TOKENS);
}

static inline bool lk_stage_is_on(const lk_sampler *s, const lk_stage_info *stage)
{
    double value = lk_param_of(s, stage->param);
    if (value == stage->off || value < 0)
        return stage->id == LK_STAGE_TEMPERATURE && lk_temperature_is_dynamic(s);
    return !(stage->traits & LK_REPLACED) || lk_param_of(s, LK_MIROSTAT) == 0;
}

typedef struct {
    /* In the order that they run. Those that are off are left out, unless the caller has stages,
     * which may follow any. */
    const lk_stage_info *stages[LK_ALL_STAGES];
    size_t n;
    bool plainly_greedy; /* no stage can change that the best token is drawn */

    size_t kept;   /* the first cut keeps no more tokens than this; or 0 */
    size_t needed; /* about so many of the best tokens settle the first cut; or 0 */
} lk_plan;

void lk_plan_make(const lk_sampler *s, lk_plan *plan);

/* A watermark and mirostat need more of the survivors than the token that was drawn. */
static inline bool lk_draw_reads_survivors(const lk_sampler *s)
{
    return s->state.watermark.choose || lk_param_of(s, LK_MIROSTAT) != 0;
}

/* Whether a lazy row's bounds are likely to spare a step most of its logits, and how to begin. */
typedef struct {
    size_t first;   /* so many tokens are scored to find the cuts; 0 if the whole row is quicker */
    bool by_weight; /* the step also needs the sum of all other bounds, which costs more */
} lk_screening;

lk_screening lk_plan_screening(const lk_sampler *s, const lk_plan *plan, bool only_draws);

/* Scoring one token on its own costs about seven times its share of the LM head's matrix
 * multiplication, and a screen costs a sixth of that multiplication. */
#define LK_CHEAPER_THAN_A_SCREEN(vocab) ((vocab) / 40)

/* The most tokens that a bitmask or a list may allow, to be scored with no screen. */
size_t lk_most_unscreened(const lk_sampler *s, lk_screening screening);

#endif
