/* A sampler's state. */
#ifndef LK_SAMPLER_SAMPLER_H
#define LK_SAMPLER_SAMPLER_H

#include "history/document.h"
#include "history/dry.h"
#include "sampler/mirostat.h"

#include <logitkit/logitkit.h>
#include <math.h>

#define LK_PARAMS (LK_MIROSTAT_ETA + 1)
#define LK_STAGES (LK_STAGE_XTC + 1)

/* Bytes that keep their memory when they shrink. */
typedef struct {
    void *data;
    size_t size, capacity;
} lk_buffer;

/* The caller's lists. An empty buffer is a list that is not set. */
typedef enum {
    LK_BIAS_IDS,         /* int32_t, each once */
    LK_BIAS_VALUES,      /* float */
    LK_ALLOWED,          /* a bitmap */
    LK_STOP_TOKENS,      /* int32_t */
    LK_BANNED_SEQUENCES, /* an lk_trie */
    LK_BREAKERS,         /* an lk_trie */
    LK_LISTS
} lk_list_id;

#define LK_BEFORE_ALL (-1)

/* A stage of the caller's. */
typedef struct {
    const char *name;
    lk_status (*run)(void *context, lk_survivor_list *survivors);
    size_t top_k;
    int after; /* a stage of the library's, or LK_BEFORE_ALL */
    bool keeps_context;
    void *context;
    _Alignas(max_align_t) unsigned char own_context[LK_MAX_STAGE_CONTEXT];
} lk_custom;

/* The watermark. Its code is reached only through `choose`, so other programs do not link it. */
typedef struct {
    /* The survivor that the key picks, or -1 where the seed draws. NULL while it is off. */
    int32_t (*choose)(const lk_sampler *s, const lk_run *run, lk_scratch scratch);
    uint64_t key;
    size_t width;
    bool whole_history;
    uint64_t used_until; /* a backtrack has taken back draws at the positions before this */
} lk_marking;

/* What a copy can take by assignment. */
typedef struct {
    double params[LK_PARAMS];
    uint8_t
        listed_place[LK_STAGES]; /* by lk_stage: from 1 for those that the order lists, else 0 */
    bool bias_raises;            /* some token's bias is above 0 */
    const float *dense_bias;     /* or NULL */

    uint64_t seed;
    uint32_t stream;
    uint32_t draws; /* since the history last changed */
    uint64_t backtracks;

    lk_mirostat mirostat;
    lk_marking marking;
} lk_sampler_state;

struct lk_sampler {
    size_t vocab;
    lk_sampler_state state;
    lk_history history;
    lk_document source;
    lk_buffer lists[LK_LISTS];
    size_t custom_count;
    lk_custom custom[LK_MAX_CUSTOM_STAGES];
    lk_workspace *own_workspace; /* made by the first step that is given none */
};

static inline double lk_param_of(const lk_sampler *s, lk_param param)
{
    return s->state.params[param];
}

/* A whole parameter. -1, and all that is past any row or history, is one past LK_MAX_HISTORY. */
static inline size_t lk_size_of(const lk_sampler *s, lk_param param)
{
    double value = s->state.params[param];
    return value < 0 || value > (double)LK_MAX_HISTORY ? LK_MAX_HISTORY + 1 : (size_t)value;
}

/* Writes the default parameters. */
void lk_settings_reset(lk_sampler *s);

/* Brings the indexes in line with the parameters. Fails only if one that was off needs memory. */
lk_status lk_settings_apply(lk_sampler *s);

/* Makes room, and changes nothing else. */
lk_status lk_buffer_reserve(lk_buffer *buffer, size_t size);

/* A list's data, or NULL if it is not set. */
static inline const void *lk_list_of(const lk_sampler *s, lk_list_id list)
{
    return s->lists[list].size ? s->lists[list].data : NULL;
}

/* Adds, replaces or removes a stage that has been checked, to run after the stage `after`. */
lk_status lk_store_custom(lk_sampler *s, const lk_custom_stage *given, int after);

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
