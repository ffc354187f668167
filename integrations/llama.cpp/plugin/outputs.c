#include "outputs.h"

#include <stdlib.h>
#include <string.h>

#define PLACEHOLDER 0x7fdc0d00U /* a quiet NaN, to which the output's number is added */

/* ---- Memory -------------------------------------------------------------- */

static bool score(void *context, const int32_t *ids, size_t n, float *logits)
{
    const lkp_output *output = context;
    lk_llama_scorer_score(&output->head->scorer, output->rounded, ids, n, logits);
    return true;
}

static bool transform(void *context, float *logits, size_t n)
{
    lkp_formula_finish(&((const lkp_output *)context)->head->formula, logits, n);
    return true;
}

static bool open_output(lkp_output *output, const lkp_head *head)
{
    const lk_head_query_options options = {.size = sizeof options,
                                           .threads = head->threads,
                                           .score = score,
                                           .context = output,
                                           .score_error = head->score_error,
                                           .transform =
                                               head->formula.step_count ? transform : NULL};
    *output = (lkp_output){head, .rounded = malloc(head->scorer.width * sizeof(float))};
    if (output->rounded && lk_head_query_create(head->index, &options, &output->query) == LK_OK)
        return true;
    free(output->rounded);
    return false;
}

static bool grow(float **rows, size_t floats)
{
    float *grown = realloc(*rows, floats * sizeof *grown);
    *rows = grown ? grown : *rows;
    return grown != NULL;
}

bool lkp_outputs_reserve(lkp_outputs *outputs, size_t n)
{
    const lk_llama_scorer *scorer = &outputs->head->scorer;
    const size_t wanted = outputs->count + n;
    if (wanted <= outputs->room)
        return true;
    if (wanted > LKP_MOST_OUTPUTS || !grow(&outputs->states, wanted * scorer->width) ||
        !grow(&outputs->rounded, wanted * scorer->width) ||
        !grow(&outputs->logits, wanted * scorer->vocab))
        return false;
    while (outputs->room < wanted && open_output(&outputs->each[outputs->room], outputs->head))
        outputs->room++;
    return outputs->room == wanted;
}

void lkp_outputs_close(lkp_outputs *outputs)
{
    for (size_t i = 0; i < outputs->room; i++) {
        lk_head_query_destroy(outputs->each[i].query);
        free(outputs->each[i].rounded);
    }
    free(outputs->states);
    free(outputs->rounded);
    free(outputs->logits);
}

/* ---- Placeholders -------------------------------------------------------- */

void lkp_outputs_add(lkp_outputs *outputs, const lkp_tail *tail)
{
    const size_t first = outputs->count, width = outputs->head->scorer.width;
    const size_t vocab = outputs->head->scorer.vocab;
    /* The states first, because the logits may have their memory. */
    memcpy(outputs->states + first * width, tail->state->data,
           tail->outputs * width * sizeof(float));
    float *rows = tail->nodes[tail->length - 1]->data;
    memset(rows, 0xff, tail->outputs * vocab * sizeof *rows);
    for (size_t i = 0; i < tail->outputs; i++) {
        const uint32_t mark = PLACEHOLDER + (uint32_t)outputs->count;
        memcpy(rows + i * vocab, &mark, sizeof mark);
        lkp_output *output = &outputs->each[outputs->count++];
        output->first = first;
        output->together = tail->outputs;
        output->is_screened = output->is_computed = false;
    }
}

lkp_output *lkp_outputs_find(lkp_outputs *outputs, const float *row)
{
    uint32_t mark;
    memcpy(&mark, row, sizeof mark);
    return mark - PLACEHOLDER < outputs->count ? &outputs->each[mark - PLACEHOLDER] : NULL;
}

void lkp_outputs_fill(lkp_outputs *outputs, float *row)
{
    const lkp_output *output = lkp_outputs_find(outputs, row);
    if (!output)
        return;
    const size_t width = outputs->head->scorer.width, vocab = outputs->head->scorer.vocab;
    if (!output->is_computed) {
        lkp_backend_run_tail(&outputs->head->backend, outputs->states + output->first * width,
                             output->together, outputs->logits + output->first * vocab);
        for (size_t i = 0; i < output->together; i++)
            outputs->each[output->first + i].is_computed = true;
    }
    memcpy(row, outputs->logits + (size_t)(output - outputs->each) * vocab, vocab * sizeof *row);
}

/* ---- Rows from the index ------------------------------------------------- */

bool lkp_outputs_screen(lkp_outputs *outputs, lkp_output *output)
{
    if (output->is_screened)
        return true;
    const lk_llama_scorer *scorer = &outputs->head->scorer;
    lk_head_query *queries[LKP_MOST_OUTPUTS];
    lk_row rows[LKP_MOST_OUTPUTS];
    for (size_t i = 0; i < outputs->count; i++) {
        queries[i] = outputs->each[i].query;
        lk_llama_scorer_round(scorer, outputs->states + i * scorer->width, outputs->each[i].rounded,
                              outputs->rounded + i * scorer->width);
    }
    if (lk_head_rows(queries, outputs->rounded, outputs->count, rows) != LK_OK)
        return false;
    for (size_t i = 0; i < outputs->count; i++) {
        outputs->each[i].row = rows[i];
        outputs->each[i].is_screened = true;
    }
    return true;
}

void lkp_output_logits(const lkp_output *output, const int32_t *ids, size_t n, float *logits)
{
    lk_llama_scorer_score(&output->head->scorer, output->rounded, ids, n, logits);
    lkp_formula_finish(&output->head->formula, logits, n);
}
