/* Carrying out an edit. An edit names its tokens and its arithmetic once, and the editor applies
 * that to a view, to a list, or to the upper bound on the tokens that are not held. */
#ifndef LK_STEP_EDITOR_H
#define LK_STEP_EDITOR_H

#include "step/state.h"

/* It is passed by value, as its scratch is. */
typedef struct {
    lk_step *step;
    const lk_sampler *s;
    lk_scratch scratch;
    bool may_raise; /* as the table says of the present edit */

    /* NULL to edit the held tokens. Otherwise the bound on every token outside `listed`. */
    float *bound;
    const lk_list *listed;
} lk_editor;

/* The tokens that an edit touches, and what it does to them. */
typedef struct lk_targets lk_targets;
struct lk_targets {
    const int32_t *ids; /* distinct */
    size_t n;
    const void *operands[2]; /* 32 bits for each token, such as its bias; or NULL */

    /* Changes the tokens' logits. It may be given those of a list instead, with their operands. */
    void (*change)(const lk_editor *editor, const lk_targets *targets, float *logits);
    const void *context;

    /* Optional, for an edit of many tokens, so that editing a short list stays cheap. It writes an
     * operand for each listed token, a neutral one if the edit does not touch it, and returns how
     * many the edit touches. */
    size_t (*look_up)(const lk_targets *targets, const lk_list *list, uint32_t *const operands[2]);
};

void lk_edit_tokens(lk_editor editor, const lk_targets *targets);

/* Adds the sampler's dense bias, which touches every token. */
void lk_edit_densely(lk_editor editor);

#endif
