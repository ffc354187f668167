#include "chain.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* ---- Learning a sampler's settings from what it does --------------------- */

/* Applies a link to the whole vocabulary, with logits of 0. */
static llama_candidates apply_to_zeros(const lkp_link *link, size_t vocab, bool sorted,
                                       llama_candidate *room)
{
    for (size_t i = 0; i < vocab; i++)
        room[i] = (llama_candidate){(int32_t)i, 0, 0};
    llama_candidates list = {room, vocab, -1, sorted};
    lkp_link_apply(link, &list);
    return list;
}

/* Applies it to two candidates, of which the second is the better by `gap`. */
static llama_candidates apply_to_pair(const lkp_link *link, float gap, llama_candidate *room)
{
    room[0] = (llama_candidate){0, -gap, 0};
    room[1] = (llama_candidate){1, 0, 0};
    llama_candidates list = {room, 2, -1, false};
    lkp_link_apply(link, &list);
    return list;
}

/* The least gap at which a cut drops the worse of two, by bisection over the bits of floats.
 * 0 if it always does or never does, as with a min_keep above 1. */
static float least_gap_dropped(const lkp_link *link, llama_candidate *room)
{
    union {
        float gap;
        uint32_t bits;
    } kept = {0x1p-20F}, dropped = {100}, middle;
    if (apply_to_pair(link, kept.gap, room).size != 2 ||
        apply_to_pair(link, dropped.gap, room).size != 1)
        return 0;
    while (dropped.bits - kept.bits > 1) {
        middle.bits = kept.bits + (dropped.bits - kept.bits) / 2;
        *(apply_to_pair(link, middle.gap, room).size == 1 ? &dropped : &kept) = middle;
    }
    return dropped.gap;
}

static float penalised(llama_sampler *penalties, float logit)
{
    llama_candidate one = {0, logit, 0};
    penalties->methods->apply(penalties, &(llama_candidates){&one, 1, -1, false});
    return one.logit;
}

/* Whether a penalties sampler can only lower logits. On a huge logit only the repetition penalty
 * has an effect. The frequency and presence penalties are linear in a token's count, so if they
 * lower at a count of 1, and no less at 2, they lower at every count. */
static bool penalties_lower(const llama_sampler *original)
{
    const float huge = 0x1p100F;
    llama_sampler *copy = lkp_host.llama_sampler_clone(original);
    lkp_host.llama_sampler_reset(copy);
    lkp_host.llama_sampler_accept(copy, 0);
    const float once = penalised(copy, 0);
    const bool lowers =
        once <= 0 && penalised(copy, huge) <= huge && penalised(copy, -huge) <= -huge;
    lkp_host.llama_sampler_accept(copy, 0);
    const float twice = penalised(copy, 0);
    lkp_host.llama_sampler_free(copy);
    return lowers && twice <= once;
}

/* ---- One link ------------------------------------------------------------ */

bool lkp_is_mask(const llama_sampler *sampler)
{
    const char *name = lkp_sampler_name(sampler);
    return !strcmp(name, "grammar") || !strcmp(name, "reasoning-budget") ||
           !strcmp(name, "llguidance");
}

static lkp_role role_of(lkp_link *link, size_t vocab, llama_candidate *room)
{
    const char *name = lkp_sampler_name(link->sampler);
    if (name[0] == '?') /* how llama.cpp names a sampler that its settings turn off */
        return LKP_OFF;
    if (lkp_is_mask(link->sampler) ||
        (!strcmp(name, "penalties") && penalties_lower(link->sampler)))
        return LKP_LOWERS;
    if (!strcmp(name, "logit-bias"))
        return LKP_BIAS;
    if (!strcmp(name, "dry"))
        return LKP_DRY;
    if (!strcmp(name, "greedy"))
        return LKP_GREEDY;
    if (!strcmp(name, "temp") || !strcmp(name, "temp-ext")) {
        /* A dynamic temperature shows by sorting the list, and a temperature of 0 by -inf. */
        const bool is_fixed = !apply_to_pair(link, 1, room).sorted && room[1].logit == 0;
        link->value = -1 / (double)room[0].logit;
        return is_fixed && link->value > 0 && isfinite(link->value) ? LKP_TEMPERATURE : LKP_UNKNOWN;
    }
    if (!strcmp(name, "top-k")) {
        link->value = (double)apply_to_zeros(link, vocab, true, room).size;
        return link->value >= 1 && 8 * link->value <= (double)vocab ? LKP_TOP_K : LKP_UNKNOWN;
    }
    if (!strcmp(name, "min-p")) {
        link->value = -least_gap_dropped(link, room);
        return link->value < 0 ? LKP_MIN_P : LKP_UNKNOWN;
    }
    if (!strcmp(name, "top-p")) {
        /* At the least such gap, the better one's probability has just reached p. Above 0.999,
         * rounding decides how much of the tail llama.cpp keeps. */
        const float gap = least_gap_dropped(link, room);
        const bool sorts = apply_to_pair(link, gap, room).sorted;
        link->value = room[0].p;
        return gap > 0 && sorts && link->value < 0.999 ? LKP_TOP_P : LKP_UNKNOWN;
    }
    return LKP_UNKNOWN;
}

static bool read_bias(lkp_chain *chain, const lkp_link *link, llama_candidate *room)
{
    apply_to_zeros(link, chain->vocab, false, room);
    size_t n = 0;
    for (size_t i = 0; i < chain->vocab; i++) {
        if (!(room[i].logit < INFINITY))
            return false;
        if (room[i].logit != 0)
            room[n++] = room[i];
    }
    chain->bias_ids = malloc((n + 1) * sizeof *chain->bias_ids);
    chain->biases = malloc((n + 1) * sizeof *chain->biases);
    if (!chain->bias_ids || !chain->biases)
        return false;
    for (size_t i = 0; i < n; i++) {
        chain->bias_ids[i] = room[i].id;
        chain->biases[i] = room[i].logit;
    }
    /* Check that it acts as one sum. Huge biases of one token that cancel, such as 1e9 and -1e9,
     * round its logit away instead. */
    const float third = 1.0F / 3;
    for (size_t i = 0; i < chain->vocab; i++)
        room[i] = (llama_candidate){(int32_t)i, third, 0};
    lkp_link_apply(link, &(llama_candidates){room, chain->vocab, -1, false});
    for (size_t i = 0, next = 0; i < chain->vocab; i++) {
        const bool is_biased = next < n && chain->bias_ids[next] == (int32_t)i;
        if (fabsf(room[i].logit - (third + (is_biased ? chain->biases[next++] : 0))) > 0x1p-14F)
            return false;
    }
    chain->bias_count = n;
    chain->bias = link;
    return true;
}

/* ---- The chain ----------------------------------------------------------- */

static void find_cut(lkp_chain *chain, llama_candidate *room)
{
    for (; chain->cut < chain->length; chain->cut++) {
        const lkp_link *link = &chain->links[chain->cut];
        if (link->role == LKP_LOWERS || link->role == LKP_DRY || link->role == LKP_TEMPERATURE)
            chain->has_edits = true;
        else if (link->role != LKP_OFF && (link->role != LKP_BIAS || chain->has_edits ||
                                           chain->bias || !read_bias(chain, link, room)))
            return;
    }
}

static lkp_chain *learn(llama_sampler *sampler, size_t length, size_t vocab, llama_candidate *room)
{
    lkp_chain *chain = calloc(1, sizeof *chain);
    if (!chain)
        return NULL;
    *chain = (lkp_chain){.key = sampler, .vocab = vocab, .length = length};
    for (size_t i = 0; i < length; i++) {
        lkp_link *link = &chain->links[i];
        link->sampler = lkp_host.llama_sampler_chain_get(sampler, (int32_t)i);
        link->role = role_of(link, vocab, room);
    }
    find_cut(chain, room);
    return chain;
}

bool lkp_chain_only_lowers(lkp_chain *chain, llama_candidate *room)
{
    /* DRY changes all logits in the same direction, so its first change shows its sign. */
    for (lkp_link *link = chain->links; link < chain->links + chain->cut; link++) {
        if (link->role == LKP_DRY) {
            apply_to_zeros(link, chain->vocab, false, room);
            for (size_t i = 0; i < chain->vocab && link->role == LKP_DRY; i++)
                if (room[i].logit != 0)
                    link->role = room[i].logit < 0 ? LKP_LOWERS : LKP_UNKNOWN;
        }
        if (link->role == LKP_UNKNOWN)
            return false;
    }
    return true;
}

/* ---- Known chains -------------------------------------------------------- */

/* The lock guards only the list: like llama.cpp's chain, an entry serves one thread at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static lkp_chain *known;

static bool holds(const lkp_chain *chain, const llama_sampler *sampler)
{
    bool found = chain->key == sampler;
    for (size_t i = 0; i < chain->length; i++)
        found |= chain->links[i].sampler == sampler;
    return found;
}

void lkp_chain_forget(const llama_sampler *sampler)
{
    pthread_mutex_lock(&lock);
    for (lkp_chain **place = &known, *chain; (chain = *place);) {
        if (holds(chain, sampler)) {
            *place = chain->next;
            free(chain->bias_ids);
            free(chain->biases);
            free(chain);
        } else {
            place = &chain->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

lkp_chain *lkp_chain_of(llama_sampler *sampler, size_t vocab, llama_candidate *room)
{
    if (strcmp(lkp_sampler_name(sampler), "chain") != 0)
        return NULL;
    const size_t length = (size_t)lkp_host.llama_sampler_chain_n(sampler);
    if (length > LKP_LONGEST_CHAIN)
        return NULL;
    pthread_mutex_lock(&lock);
    lkp_chain *chain = known;
    while (chain && chain->key != sampler)
        chain = chain->next;
    pthread_mutex_unlock(&lock);

    /* A program may add and remove links at any time. A + or - before a name means that the chain
     * was given to a backend, and then only llama.cpp knows which links are left to run. */
    bool is_current = chain && chain->length == length && chain->vocab == vocab;
    for (size_t i = 0; i < length; i++) {
        const llama_sampler *link = lkp_host.llama_sampler_chain_get(sampler, (int32_t)i);
        if (!link || lkp_sampler_name(link)[0] == '+' || lkp_sampler_name(link)[0] == '-')
            return NULL;
        is_current = is_current && chain->links[i].sampler == link;
    }
    if (is_current)
        return chain;
    lkp_chain_forget(sampler);
    chain = learn(sampler, length, vocab, room);
    if (chain) {
        pthread_mutex_lock(&lock);
        chain->next = known;
        known = chain;
        pthread_mutex_unlock(&lock);
    }
    return chain;
}
