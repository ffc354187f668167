/* What the settings alone decide: the order of the stages, and the tokens that they need. */
#include "step/plan.h"

#include "base/doubles.h"

/* Only a first guess: min-p keeps about ten tokens of a usual row. */
#define USUAL_SURVIVORS ((size_t)16)

/* ---- The order ---- */

/* The listed stages, and then the others in default order. */
static size_t place_of(const lk_sampler *s, const lk_stage_info *stage)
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

static cut cut_of(const lk_sampler *s, const lk_stage_info *stage)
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

/* The caller's first stages, and then each of ours with those of the caller's that follow it. */
#define CUTS(plan) (2 * (plan)->n + 1)

static cut cut_at(const lk_sampler *s, const lk_plan *plan, size_t i)
{
    if (i == 0)
        return cut_of_custom(s, LK_BEFORE_ALL);
    if (plan->plainly_greedy)
        return (cut){LK_BY_COUNT, 1};
    if (lk_param_of(s, LK_TOP_P_JOINT) != 0 && lk_param_of(s, LK_TOP_P) < 1)
        return (cut){LK_BY_ALL, 0};
    const lk_stage_info *stage = plan->stages[(i - 1) / 2];
    return i % 2 ? cut_of(s, stage) : cut_of_custom(s, stage->id);
}

void lk_plan_make(const lk_sampler *s, lk_plan *plan)
{
    put_in_order(s, s->custom_count > 0, plan);
    plan->plainly_greedy = is_plainly_greedy(s, plan);
    cut first = {LK_BY_NOTHING, 0};
    for (size_t i = 0; i < CUTS(plan) && first.basis == LK_BY_NOTHING; i++)
        first = cut_at(s, plan, i);
    plan->kept = first.basis == LK_BY_COUNT ? first.count : 0;
    plan->needed = first.basis == LK_BY_BEST
                       ? lk_greatest(lk_size_of(s, LK_MIN_KEEP), USUAL_SURVIVORS)
                       : plan->kept;
}

/* ---- Whether the LM head pays ---- */

#define DEEPEST_CUT 7.0 /* below the best logit: min-p 0.001 at temperature 1 */

/* Up to these temperatures, the sum of the bounds is mostly small enough to decide a draw, and to
 * decide exactly where top-p ends. */
#define HOTTEST_DRAW 0.75
#define HOTTEST_CUT 0.5

/* To find a cut at a count, so many tokens are scored for each that it keeps. */
#define SCORED_FOR_EACH ((size_t)3)
#define SCORED_FOR_BEST ((size_t)48) /* to find the best logit, and most of the weight */

/* Upper bounds help in three cases: a top-k with a small k; a *shallow* min-p, which ends near the
 * best logit; and a top-p or draw at a low temperature, where the rest is *light*. One such cut
 * anywhere is enough, unless a stage that needs all tokens comes before it. */
lk_screening lk_plan_screening(const lk_sampler *s, const lk_plan *plan, bool only_draws)
{
    const size_t few = lk_least(s->vocab / 4, lk_greatest(128, s->vocab / 128));
    const double hottest = only_draws ? HOTTEST_DRAW : HOTTEST_CUT;
    double temperature = 1;
    size_t count = LK_MAX_VOCAB, i = 0;
    bool is_shallow = false, is_light = false;
    for (cut each; i < CUTS(plan) && (each = cut_at(s, plan, i)).basis != LK_BY_ALL; i++) {
        const int id = i % 2 ? plan->stages[i / 2]->id : LK_BEFORE_ALL;
        temperature = id == LK_STAGE_TEMPERATURE ? lk_param_of(s, LK_TEMPERATURE) : temperature;
        is_shallow |= each.basis == LK_BY_BEST &&
                      -lk_double_log(lk_param_of(s, LK_MIN_P)) * temperature <= DEEPEST_CUT;
        is_light |= each.basis == LK_BY_TOTAL && temperature <= hottest;
        count = each.basis == LK_BY_COUNT ? lk_least(count, each.count) : count;
        /* Top-h and the caller's stages need all that they are given, whatever cuts follow. */
        if (each.basis == LK_BY_COUNT && (id == LK_STAGE_TOP_H || id == LK_BEFORE_ALL))
            break;
    }
    is_light |= only_draws && i == CUTS(plan) && temperature <= hottest;
    const size_t min_keep = lk_size_of(s, LK_MIN_KEEP), for_count = SCORED_FOR_EACH * (count + 2);
    if (min_keep <= few && (is_shallow || (is_light && count > few)))
        return (lk_screening){
            lk_least(for_count, lk_greatest(SCORED_FOR_BEST, SCORED_FOR_EACH * min_keep)),
            !is_shallow};
    return (lk_screening){count <= few ? for_count : 0, false};
}

/* If the settings gain nothing from a screen, scoring even a long list beats the whole row. */
size_t lk_most_unscreened(const lk_sampler *s, lk_screening screening)
{
    return screening.first ? LK_CHEAPER_THAN_A_SCREEN(s->vocab) : s->vocab / 2;
}
