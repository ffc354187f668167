#include "request/reading.h"

enum { EDIT = -1, LAST = -2 }; /* what has no place in the order */
enum { PENALTIES, DRY };

typedef struct {
    char letter;
    int stage;            /* or EDIT, or LAST */
    const char *names[4]; /* in lower case, with no - or _ */
    size_t switch_count;
    lk_param switches[3]; /* it is off while these have their defaults */
} chain_link;

/* The edits are in the order that a step runs them. */
static const chain_link links[] = {
    [PENALTIES] = {'e',
                   EDIT,
                   {"penalties"},
                   3,
                   {LK_REPETITION_PENALTY, LK_FREQUENCY_PENALTY, LK_PRESENCE_PENALTY}},
    [DRY] = {'d', EDIT, {"dry"}, 1, {LK_DRY_MULTIPLIER}},
    {'s', LK_STAGE_TOP_N_SIGMA, {"topnsigma"}, 1, {LK_TOP_N_SIGMA}},
    {'k', LK_STAGE_TOP_K, {"topk"}, 1, {LK_TOP_K}},
    {'y', LK_STAGE_TYPICAL, {"typp", "typ", "typicalp", "typical"}, 1, {LK_TYPICAL_P}},
    {'p', LK_STAGE_TOP_P, {"topp", "nucleus"}, 1, {LK_TOP_P}},
    {'m', LK_STAGE_MIN_P, {"minp"}, 1, {LK_MIN_P}},
    {'x', LK_STAGE_XTC, {"xtc"}, 1, {LK_XTC_PROBABILITY}},
    {'t', LK_STAGE_TEMPERATURE, {"temperature", "temp"}, 2, {LK_TEMPERATURE, LK_DYNATEMP_RANGE}},
    {'a', LAST, {"adaptivep"}, 1, {LK_ADAPTIVE_TARGET}},
    {'f', LAST, {"tfsz", "tfs"}, 0, {0}}, /* its own field is refused if it is on */
};

static bool spells(const char *given, const char *name)
{
    for (; *given; given++) {
        int lower = *given >= 'A' && *given <= 'Z' ? *given - 'A' + 'a' : *given;
        if (lower != '-' && lower != '_' && lower != *name++)
            return false;
    }
    return *name == '\0';
}

static const chain_link *link_at(const lk_field *samplers, size_t place)
{
    for (const chain_link *each = links; each < links + LK_COUNT(links); each++) {
        if (samplers->text && samplers->text[place] == each->letter)
            return each;
        for (size_t i = 0; !samplers->text && i < LK_COUNT(each->names) && each->names[i]; i++)
            if (samplers->words[place] && spells(samplers->words[place], each->names[i]))
                return each;
    }
    return NULL;
}

static bool is_on(const lk_sampler *s, const chain_link *each)
{
    for (size_t i = 0; i < each->switch_count; i++)
        if (lk_param_of(s, each->switches[i]) != lk_param_describe(each->switches[i])->initial)
            return true;
    return false;
}

static void turn_off(lk_sampler *s, const chain_link *each, lk_param_set kept)
{
    for (size_t i = 0; i < each->switch_count; i++)
        if (!(kept & LK_ONLY(each->switches[i])))
            s->state.params[each->switches[i]] = lk_param_describe(each->switches[i])->initial;
}

/* Appends the stages that `order` lacks, as the sampler has them now. Returns the new length. */
static size_t complete(const lk_sampler *s, lk_stage *order, size_t n)
{
    lk_stage stage;
    for (size_t position = 0; lk_sampler_get_order(s, position, &stage) == LK_OK; position++) {
        size_t i = 0;
        while (i < n && order[i] != stage)
            i++;
        if (i == n)
            order[n++] = stage;
    }
    return n;
}

lk_status lk_chain_apply(lk_sampler *s, const lk_field *samplers, lk_param_set kept,
                         const char **rule)
{
    *rule = "a list of names or a string of letters, of penalties (e), dry (d), top_n_sigma (s), "
            "top_k (k), typ_p (y), top_p (p), min_p (m), xtc (x), temperature (t), adaptive_p (a)";
    if (!samplers->text && !samplers->words)
        return LK_ERR_ARGUMENT;
    bool listed[LK_COUNT(links)] = {false};
    lk_stage order[LK_STAGES];
    size_t ordered = 0;
    const chain_link *latest = links; /* of those that are on, by their place in the table */
    for (size_t i = 0; samplers->text ? samplers->text[i] != '\0' : i < samplers->word_count; i++) {
        const chain_link *each = link_at(samplers, i);
        if (!each)
            return LK_ERR_UNSUPPORTED;
        if (is_on(s, each) && each->stage != LAST) {
            if (listed[each - links] || (each->stage == EDIT && each < latest)) {
                *rule = "penalties, then dry, then the others, and each once, of those that are on";
                return LK_ERR_UNSUPPORTED;
            }
            latest = each;
        }
        if (!listed[each - links] && each->stage >= 0) {
            order[ordered++] = (lk_stage)each->stage;
            /* llama.cpp has no top-h, and its preset has it here. */
            if (each->stage == LK_STAGE_TOP_K)
                order[ordered++] = LK_STAGE_TOP_H;
        }
        listed[each - links] = true;
    }
    for (size_t i = 0; i < LK_COUNT(links); i++)
        if (!listed[i])
            turn_off(s, &links[i], kept);
    return lk_sampler_set_order(s, order, kept ? complete(s, order, ordered) : ordered);
}

void lk_chain_for_mirostat(lk_sampler *s)
{
    turn_off(s, &links[PENALTIES], 0);
    turn_off(s, &links[DRY], 0);
    s->state.params[LK_DYNATEMP_RANGE] = 0;
}
