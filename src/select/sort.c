/* Sorting the few tokens that a caller asked for. A list is in id order, so a stable sort by
 * logit gives rank order. */
#include "select/cuts.h"

#define FEW ((size_t)48)
#define DIGITS 4
#define RADIX 256

static void sort_by_insertion(const lk_list *list)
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

static size_t digit_of(float logit, int digit)
{
    return ((uint32_t)INT32_MAX - (uint32_t)lk_ordinal(logit)) >> 8 * digit & (RADIX - 1);
}

static void sort_by_radix(const lk_list *list, lk_list spare)
{
    const size_t n = list->n;
    uint32_t places[DIGITS][RADIX] = {{0}};
    for (size_t i = 0; i < n; i++)
        for (int digit = 0; digit < DIGITS; digit++)
            places[digit][digit_of(list->logits[i], digit)]++;

    lk_list from = *list, to = spare;
    for (int digit = 0; digit < DIGITS; digit++) {
        uint32_t *place = places[digit];
        if (place[digit_of(from.logits[0], digit)] == n)
            continue;
        for (uint32_t value = 0, start = 0; value < RADIX; value++) {
            uint32_t count = place[value];
            place[value] = start;
            start += count;
        }
        for (size_t i = 0; i < n; i++) {
            uint32_t at = place[digit_of(from.logits[i], digit)]++;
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

lk_list lk_run_ranked(lk_run *run, size_t k)
{
    lk_list list = lk_run_top(run, k);
    if (list.n <= FEW)
        sort_by_insertion(&list);
    else
        sort_by_radix(&list, (lk_list){run->ws->keys, (int32_t *)(void *)run->ws->e, 0});
    return list;
}
