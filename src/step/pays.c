/* Whether the LM head's index pays. It has a file to itself, so that a program that only samples
 * links nothing of head.h. */
#include "step/plan.h"

#include <logitkit/head.h>

/* In a batch, the engine's matrix multiplication reads the weights once for all hidden states. We
 * share only the screen, and score each state apart, so large batches gain nothing. */
#define MOST_STATES ((size_t)16)

bool lk_head_pays(const lk_sampler *s, size_t states)
{
    if (!s || states == 0 || states > MOST_STATES)
        return false;
    lk_plan plan;
    lk_plan_make(s, &plan);
    const lk_screening screening = lk_plan_screening(s, &plan, !lk_draw_reads_survivors(s));
    const lk_stored_list *allowed = &s->lists[LK_LIST_ALLOWED_IDS];
    return (screening.first && (states == 1 || !screening.by_weight)) ||
           (lk_index_of(allowed) && allowed->n <= LK_CHEAPER_THAN_A_SCREEN(s->vocab));
}
