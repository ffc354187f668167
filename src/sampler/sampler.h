/* A sampler's state. */
#ifndef LK_SAMPLER_SAMPLER_H
#define LK_SAMPLER_SAMPLER_H

#include "history/document.h"
#include "history/dry.h"
#include "sampler/learning.h"
#include "sampler/lists.h"

#include <logitkit/logitkit.h>
#include <math.h>

#define LK_PARAMS (LK_REASONING_SOFT_BIAS + 1)
#define LK_STAGES (LK_STAGE_TOP_H + 1)

#define LK_BEFORE_ALL (-1)

/* A stage that the caller has added. */
typedef struct {
    const char *name;
    lk_status (*run)(void *context, lk_survivor_list *survivors);
    size_t top_k;
    int after; /* a stage of the library's, or LK_BEFORE_ALL */
    bool keeps_context;
    void *context;
    _Alignas(LK_MALLOC_ALIGNMENT) unsigned char own_context[LK_MAX_STAGE_CONTEXT];
} lk_custom;

/* The watermark. Its code is reached only through `choose`, so other programs do not link it. */
typedef struct {
    /* The survivor that the key picks, or -1 where the seed draws. NULL while it is off. */
    int32_t (*choose)(const lk_sampler *s, const lk_run *run, lk_scratch scratch);
    uint64_t key;
    size_t width;
    bool whole_history;
    /* The seed draws some tokens, so that streams differ. It is on for every stream but 0, except
     * in a sampler that release 0.2.0 saved. */
    bool diverges;
    uint64_t used_until; /* a backtrack has taken back draws at the positions before this */
} lk_watermark_state;

/* What a copy can take by assignment. */
typedef struct {
    double params[LK_PARAMS];
    uint8_t listed_place[LK_STAGES]; /* by lk_stage: from 1 if the order lists it, else 0 */
    uint64_t requested;              /* bit i: the last request named parameter i */
    int64_t forced_from;             /* the length of output at which the queue starts */
    const float *dense_bias;         /* or NULL */

    uint64_t seed;
    uint32_t stream;
    uint32_t draws; /* since the history last changed */
    uint64_t backtracks;
    bool seed_is_random; /* only the Python package sets it, whose reset replaces such a seed */

    lk_learnt learnt;
    lk_watermark_state watermark;
} lk_sampler_state;

struct lk_sampler {
    size_t vocab;
    lk_sampler_state state;
    lk_history history;
    lk_document source;
    lk_stored_list lists[LK_LISTS];
    lk_buffer probabilities; /* adaptive-p: by id, what the last step's survivors had before it */
    size_t custom_count;
    lk_custom custom[LK_MAX_CUSTOM_STAGES];
    lk_workspace *own_workspace; /* made by the first step that is given none */
};

static inline double lk_param_of(const lk_sampler *s, lk_param param)
{
    return s->state.params[param];
}

/* An integer parameter. -1, which means all, and any value over LK_MAX_HISTORY give one more. */
static inline size_t lk_size_of(const lk_sampler *s, lk_param param)
{
    double value = s->state.params[param];
    return value < 0 || value > (double)LK_MAX_HISTORY ? LK_MAX_HISTORY + 1 : (size_t)value;
}

/* Writes the default parameters. */
void lk_settings_reset(lk_sampler *s);

/* Brings the indexes in line with the parameters. Fails only if one that was off needs memory. */
lk_status lk_settings_apply(lk_sampler *s);

/* A list as lk_sampler_get_list gives it. */
lk_token_list lk_list_of(const lk_sampler *s, lk_list_name name);

/* The tokens of output, including those that lk_sampler_forget has dropped. */
static inline uint64_t lk_output_length(const lk_sampler *s)
{
    return s->history.full_length - s->history.full_prompt_length;
}

static inline bool lk_tracks_reasoning(const lk_sampler *s)
{
    return s->lists[LK_LIST_REASONING_START].n && s->lists[LK_LIST_REASONING_END].n;
}

typedef struct {
    const char *cause; /* as the trace calls it; NULL if the next token is free */
    int32_t token;
} lk_forcing;

lk_forcing lk_forcing_of(const lk_sampler *s);

/* The same, only for the tokens that end a thought. */
lk_forcing lk_reasoning_forcing(const lk_sampler *s);

/* What the soft budget adds to one token's logit. */
typedef struct {
    int32_t token;
    float bias; /* finite, and above 0 unless there is nothing to add */
} lk_token_bias;

lk_token_bias lk_reasoning_bias(const lk_sampler *s);

/* The least period with which the output before position `end` ends in a loop, or 0. */
size_t lk_loop_before(const lk_sampler *s, size_t end);

/* Whether the history ends inside a UTF-8 character that is still worth waiting for. */
bool lk_awaits_character(const lk_sampler *s);

/* The bytes of `probabilities` that the parameters need. */
static inline size_t lk_probabilities_size(const lk_sampler *s)
{
    return lk_param_of(s, LK_ADAPTIVE_TARGET) >= 0 ? s->vocab * sizeof(float) : 0;
}

/* Adds, replaces or removes a stage that has been checked, to run after the stage `after`. */
lk_status lk_store_custom(lk_sampler *s, const lk_custom_stage *given, int after);

/* Of what lk_sampler_save writes that can change a step; the same in every process. It costs by
 * what has changed since it was last asked for, not by the length of the history or the lists. */
uint64_t lk_sampler_digest(lk_sampler *s);

/* Each purpose has random numbers of its own. The values are part of every seed's tokens. */
typedef enum {
    LK_FOR_DRAW,
    LK_FOR_XTC,
    LK_FOR_DRAFT_TEST,
    LK_FOR_RESIDUAL,
    LK_FOR_BONUS
} lk_purpose;

/* In [0, 1), for the present position. It uses nothing up. */
double lk_uniform(const lk_sampler *s, lk_purpose purpose);

#endif
