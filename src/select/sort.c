/* Stable sorts of a list: by radix, unless it is short. None has an input that is slow for its
 * length. */
#include "select/list.h"

#define FEW ((size_t)48)
#define FEW_IDS ((size_t)96)
#define DIGITS 4
#define RADIX 256

SPECIALIZED uint32_t key_of(float logit, int32_t id, bool by_id)
{
    return by_id ? (uint32_t)id : (uint32_t)INT32_MAX - (uint32_t)lk_ordinal(logit);
}

static void sort_few_by_rank(const lk_list *list)
{
    for (size_t i = 1; i < list->n; i++) {
        lk_rank token = {list->logits[i], list->ids[i]};
        size_t place = i;
        for (; place > 0 && list->logits[place - 1] < token.logit; place--) {
            list->logits[place] = list->logits[place - 1];
            list->ids[place] = list->ids[place - 1];
        }
        list->logits[place] = token.logit;
        list->ids[place] = token.id;
    }
}

/* Each token's place is the number of lesser keys. Compilers count those in vectors, and unlike
 * insertion it has no branch that the ids decide. */
static void sort_few_by_id(const lk_list *list)
{
    int32_t keys[FEW_IDS];
    float logits[FEW_IDS];
    const size_t n = list->n, padded = lk_div_up(n, 16) * 16;
    for (size_t i = 0; i < n; i++)
        keys[i] = list->ids[i] * (int32_t)FEW_IDS + (int32_t)i;
    for (size_t i = n; i < padded; i++)
        keys[i] = INT32_MAX;
    memcpy(logits, list->logits, n * sizeof *logits);
    for (size_t i = 0; i < n; i++) {
        int32_t place = 0;
        for (size_t j = 0; j < padded; j++)
            place += keys[j] < keys[i];
        list->logits[place] = logits[i];
        list->ids[place] = keys[i] / (int32_t)FEW_IDS;
    }
}

SPECIALIZED size_t digit_of(const lk_list *list, size_t i, int digit, bool by_id)
{
    return key_of(list->logits[i], list->ids[i], by_id) >> 8 * digit & (RADIX - 1);
}

SPECIALIZED void sort_by_radix(const lk_list *list, lk_list spare, bool by_id)
{
    _Static_assert(LK_MAX_VOCAB <= 1 << 24, "an id has three digits");
    const int digits = by_id ? 3 : DIGITS;
    const size_t n = list->n;
    lk_list from = *list, to = spare;
    uint32_t places[DIGITS][RADIX] = {{0}};
    for (size_t i = 0; i < n; i++) {
        uint32_t key = key_of(from.logits[i], from.ids[i], by_id);
        for (int digit = 0; digit < digits; digit++)
            places[digit][key >> 8 * digit & (RADIX - 1)]++;
    }

    for (int digit = 0; digit < digits; digit++) {
        uint32_t *place = places[digit];
        if (place[digit_of(&from, 0, digit, by_id)] == n)
            continue;
        for (uint32_t value = 0, start = 0; start < n; value++) {
            uint32_t count = place[value];
            place[value] = start;
            start += count;
        }
        for (size_t i = 0; i < n; i++) {
            uint32_t at = place[digit_of(&from, i, digit, by_id)]++;
            to.logits[at] = from.logits[i];
            to.ids[at] = from.ids[i];
        }
        lk_list sorted = to;
        to = from;
        from = sorted;
    }
    if (from.logits != list->logits) {
        memcpy(list->logits, from.logits, n * sizeof *from.logits);
        memcpy(list->ids, from.ids, n * sizeof *from.ids);
    }
}

void lk_list_sort_by_rank(const lk_list *list, lk_scratch scratch)
{
    if (list->n <= FEW)
        sort_few_by_rank(list);
    else
        sort_by_radix(list, lk_take_list(&scratch, list->n), false);
}

void lk_list_sort_by_id(const lk_list *list, lk_scratch scratch)
{
    size_t in_order = 1;
    while (in_order < list->n && list->ids[in_order - 1] <= list->ids[in_order])
        in_order++;
    if (in_order >= list->n)
        return;
    if (list->n <= FEW_IDS)
        sort_few_by_id(list);
    else
        sort_by_radix(list, lk_take_list(&scratch, list->n), true);
}
