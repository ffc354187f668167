#include "step/plan.h"

/* Only a first guess: min-p keeps about ten tokens of a usual row. */
#define USUAL_SURVIVORS ((size_t)16)

bool lk_stage_is_on(const lk_sampler *s, const lk_stage_row *stage)
{
    double value = lk_param_of(s, stage->param);
    if (stage->traits & LK_REPLACED && lk_param_of(s, LK_MIROSTAT) != 0)
        return false;
    return (value >= 0 && value != stage->off) ||
           (stage->id == LK_STAGE_TEMPERATURE && lk_temperature_is_dynamic(s));
}

/* ---- The order ---- */

/* The listed stages, and then the others in default order. */
static size_t place_of(const lk_sampler *s, const lk_stage_row *stage)
{
    size_t listed = stage->id >= LK_STAGES ? 0 : s->state.listed_place[stage->id];
    return listed ? listed : LK_STAGES + 1 + (size_t)(stage - lk_stage_table);
}

static void put_in_order(const lk_sampler *s, bool with_those_off, lk_plan *plan)
{
    plan->n = 0;
    FOR_EACH_STAGE (each) {
        if (!with_those_off && !lk_stage_is_on(s, each))
            continue;
        size_t i = plan->n++;
        for (; i > 0 && place_of(s, plan->stages[i - 1]) > place_of(s, each); i--)
            plan->stages[i] = plan->stages[i - 1];
        plan->stages[i] = each;
    }
}

lk_status lk_sampler_get_order(const lk_sampler *s, size_t position, lk_stage *out)
{
    if (!s || !out || position >= LK_STAGES)
        return LK_ERR_ARGUMENT;
    lk_plan plan;
    put_in_order(s, true, &plan);
    *out = (lk_stage)plan.stages[position]->id;
    return LK_OK;
}

static bool is_plainly_greedy(const lk_sampler *s, const lk_plan *plan)
{
    if (lk_param_of(s, LK_TEMPERATURE) != 0 || lk_temperature_is_dynamic(s))
        return false;
    for (size_t i = 0; i < s->custom_count; i++)
        if (s->custom[i].after != LK_BEFORE_ALL)
            return false;
    for (size_t i = 0; i < plan->n; i++)
        if (plan->stages[i]->traits & LK_DROPS_BEST && lk_stage_is_on(s, plan->stages[i]))
            return false;
    return true;
}

/* ---- Which tokens the cuts need ---- */

typedef struct {
    lk_cut_basis basis;
    size_t count; /* for LK_BY_COUNT */
} cut;

static cut cut_of_custom(const lk_sampler *s, int after)
{
    for (size_t i = 0; i < s->custom_count; i++) {
        const size_t top_k = s->custom[i].top_k;
        if (s->custom[i].after == after)
            return (cut){top_k && top_k < s->vocab ? LK_BY_COUNT : LK_BY_ALL, top_k};
    }
    return (cut){LK_BY_NOTHING, 0};
}

static cut cut_of(const lk_sampler *s, const lk_stage_row *stage)
{
    const double value = lk_param_of(s, stage->param);
    if (!lk_stage_is_on(s, stage) || (stage->id == LK_STAGE_TOP_K && value >= (double)s->vocab))
        return (cut){LK_BY_NOTHING, 0};
    if (stage->id == LK_STAGE_TEMPERATURE && (value == 0 || lk_temperature_is_dynamic(s)))
        return (cut){lk_temperature_is_dynamic(s) ? LK_BY_ALL : LK_BY_COUNT, 1};
    return (cut){stage->basis, stage->id == LK_STAGE_TOP_H   ? lk_top_h_tokens(s)
                               : stage->id == LK_STAGE_TOP_K ? (size_t)value
                                                             : 0};
}

static cut first_cut(const lk_sampler *s, const lk_plan *plan)
{
    cut first = cut_of_custom(s, LK_BEFORE_ALL);
    if (first.basis != LK_BY_NOTHING)
        return first;
    if (plan->plainly_greedy)
        return (cut){LK_BY_COUNT, 1};
    if (lk_param_of(s, LK_TOP_P_JOINT) != 0 && lk_param_of(s, LK_TOP_P) < 1)
        return (cut){LK_BY_ALL, 0};
    for (size_t i = 0; i < plan->n && first.basis == LK_BY_NOTHING; i++) {
        first = cut_of(s, plan->stages[i]);
        if (first.basis == LK_BY_NOTHING)
            first = cut_of_custom(s, plan->stages[i]->id);
    }
    return first;
}

void lk_plan_make(const lk_sampler *s, lk_plan *plan)
{
    put_in_order(s, s->custom_count > 0, plan);
    plan->plainly_greedy = is_plainly_greedy(s, plan);
    const cut first = first_cut(s, plan);
    plan->kept = first.basis == LK_BY_COUNT ? first.count : 0;
    plan->needed = first.basis == LK_BY_BEST
                       ? lk_greatest(lk_size_of(s, LK_MIN_KEEP), USUAL_SURVIVORS)
                       : plan->kept;
}
