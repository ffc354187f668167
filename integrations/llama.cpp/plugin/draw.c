#include "draw.h"

#include "nucleus.h"

#include <math.h>
#include <string.h>

static void run_links(lkp_scratch *scratch, const lkp_chain *chain, size_t first,
                      llama_candidates *list)
{
    for (const lkp_link *link = chain->links + first; link < chain->links + chain->length; link++)
        if (link->role != LKP_TOP_P || !lkp_nucleus(scratch, (float)link->value, list))
            lkp_link_apply(link, list);
}

static void mask_like(lkp_scratch *scratch, const llama_candidates *list, lk_row *row)
{
    for (size_t start = 0; start < list->size; start += 32) {
        uint32_t word = 0;
        for (size_t i = start; i < start + 32 && i < list->size; i++)
            word |= (uint32_t)(list->data[i].logit != -INFINITY) << (i - start);
        scratch->allowed[start / 32] = word;
    }
    row->allowed = scratch->allowed;
    row->allowed_words = (list->size + 31) / 32;
}

/* Whether the index has spared us the whole row. */
static bool has_pruned(lkp_context *context, const lkp_output *output)
{
    lk_head_report report = {.size = sizeof report};
    if (lk_head_query_report(output->query, &report) != LK_OK || report.mismatch)
        lkp_context_give_up(context, "its logits are not those that the index was built for");
    return !report.whole_row;
}

/* Writes a short list, and returns how many of the chain's links have already run on it. If there
 * can be none, it computes the whole row and returns 0. `given` is the list of all candidates, if
 * the program has made one. */
static size_t shorten(lkp_context *context, lkp_chain *chain, float *row,
                      const llama_candidates *given, bool is_masked, llama_candidates *list)
{
    lkp_scratch *scratch = &context->scratch;
    /* Greedy decoding cuts nothing, so a program may expect to find every token in its list. */
    const bool can_shorten = chain && lkp_shortlist_prepare(scratch, chain) &&
                             !(given && chain->links[chain->cut].role == LKP_GREEDY);
    const bool pays = can_shorten && lk_head_pays(scratch->selector, 1);
    lkp_output *output = lkp_outputs_find(&context->outputs, row);
    const bool from_index = output && pays && !output->is_computed;

    size_t done = 0;
    lkp_logits logits = {{.logits = row, .count = scratch->vocab}, NULL};
    if (from_index && lkp_outputs_screen(&context->outputs, output))
        logits = (lkp_logits){output->row, output};
    else
        lkp_outputs_fill(&context->outputs, row);
    /* With all logits computed and listed, llama.cpp's cuts are fast, and only its edits slow. */
    if (logits.output || (can_shorten && (!given || chain->has_edits))) {
        if (given && is_masked)
            mask_like(scratch, given, &logits.row);
        done = lkp_shortlist(scratch, chain, &logits, list);
    }
    if (!done)
        lkp_outputs_fill(&context->outputs, row);
    lkp_context_count(context, pays, from_index,
                      logits.output && has_pruned(context, logits.output) && done);
    return done;
}

static void copy_logits(const float *row, llama_candidates *list)
{
    for (size_t i = 0; i < list->size; i++)
        list->data[i].logit = list->data[i].logit == -INFINITY ? -INFINITY : row[i];
}

void lkp_fill_list(lkp_context *context, float *row, llama_candidates *list)
{
    const bool was_placeholder = lkp_outputs_find(&context->outputs, row) != NULL;
    lkp_context_fill(context, row);
    if (was_placeholder)
        copy_logits(row, list);
}

void lkp_draw_from_list(lkp_context *context, llama_sampler *sampler, float *row, bool is_masked,
                        llama_candidates *list)
{
    lkp_scratch *scratch = &context->scratch;
    const bool was_placeholder = lkp_outputs_find(&context->outputs, row) != NULL;
    lkp_chain *chain = lkp_chain_of(sampler, scratch->vocab, scratch->candidates);
    llama_candidates shorter;
    const size_t done = shorten(context, chain, row, list, is_masked, &shorter);
    if (done) {
        memcpy(list->data, shorter.data, shorter.size * sizeof *list->data);
        list->size = shorter.size;
        list->sorted = shorter.sorted;
    } else if (was_placeholder) {
        copy_logits(row, list);
    }
    if (chain)
        run_links(scratch, chain, done, list);
    else
        lkp_host.llama_sampler_apply(sampler, list);
}

int32_t lkp_draw_from_row(lkp_context *context, llama_sampler *sampler, float *row)
{
    lkp_scratch *scratch = &context->scratch;
    lkp_chain *chain = lkp_chain_of(sampler, scratch->vocab, scratch->candidates);
    llama_candidates list;
    const size_t done = shorten(context, chain, row, NULL, false, &list);
    if (!chain)
        return -1;
    if (!done) {
        list = (llama_candidates){scratch->candidates, scratch->vocab, -1, false};
        for (size_t i = 0; i < list.size; i++)
            list.data[i] = (llama_candidate){(int32_t)i, row[i], 0};
    }
    run_links(scratch, chain, done, &list);
    return list.selected >= 0 && (size_t)list.selected < list.size ? list.data[list.selected].id
                                                                   : -1;
}
