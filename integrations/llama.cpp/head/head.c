/* Stops llama.cpp's forward pass at the last hidden state, and later samples from that state. */
#include "../logitkit-llama-head.h"

#include "dry_run.h"
#include "threads.h"

#include <stdlib.h>
#include <string.h>

struct lk_llama_head {
    const struct llama_model *model;
    lk_llama_head_info info;
    lk_llama_tail tail;
    lk_llama_matmul matmul;
    lk_llama_threads threads;
    lk_head *index;
    lk_head_query *query;
    int32_t query_threads;
};

/* ---- A state in place of a row ------------------------------------------- */

/* The hidden state is stored where its logits would be, in the payload bits of NaNs. llama.cpp then
 * keeps track of which output is whose, as for any row, and a program that reads the row by mistake
 * sees NaN instead of plausible logits. */
#define QUIET_NAN 0x7fc00000U
#define HOLDS_A_STATE (QUIET_NAN | 0x1c0de5U)

static void put_state(const lk_llama_matmul *matmul, float *row)
{
    memset(row, 0xff, matmul->scorer.vocab * sizeof *row);
    memcpy(row, &(uint32_t){HOLDS_A_STATE}, sizeof *row);
    for (size_t i = 0; i < matmul->scorer.width; i++) {
        uint32_t bits;
        memcpy(&bits, &matmul->state[i], sizeof bits);
        const uint32_t halves[] = {QUIET_NAN | bits >> 16, QUIET_NAN | (bits & 0xffff)};
        memcpy(&row[1 + 2 * i], halves, sizeof halves);
    }
}

static bool holds_a_state(const float *row)
{
    uint32_t bits;
    memcpy(&bits, row, sizeof bits);
    return bits == HOLDS_A_STATE;
}

static void take_state(lk_llama_matmul *matmul, const float *row)
{
    for (size_t i = 0; i < matmul->scorer.width; i++) {
        uint32_t halves[2];
        memcpy(halves, &row[1 + 2 * i], sizeof halves);
        memcpy(&matmul->state[i], &(uint32_t){halves[0] << 16 | (halves[1] & 0xffff)},
               sizeof(float));
    }
    lk_llama_matmul_round_state(matmul);
}

/* cb_eval. llama.cpp asks for each node whether we want to see it, and calls again once it has
 * computed one that we do. Returning false from that second call ends the forward pass. */
static bool on_node(struct ggml_tensor *node, bool ask, void *context)
{
    lk_llama_head *head = context;
    if (ask)
        return lk_llama_tail_watch(&head->tail, node) &&
               lk_llama_tail_is(&head->tail, &head->matmul.formula);
    /* Through a copy, because the logits may reuse the state's memory. */
    memcpy(head->matmul.state, node->data, head->matmul.scorer.width * sizeof(float));
    put_state(&head->matmul, head->tail.last->data);
    return false;
}

/* ---- A head's life ------------------------------------------------------- */

static lk_status get_index(lk_llama_head *head, lk_llama_dry_run *run, double risk,
                           const char *cache, int threads)
{
    const lk_head_weights weights = lk_llama_scorer_weights(&head->matmul.scorer);
    const lk_head_build_options options = {.size = sizeof options,
                                           .threads = lk_llama_threads_of(&head->threads, threads)};
    lk_head_setup setup = {.size = sizeof setup,
                           .decode = lk_llama_dry_run_decode,
                           .context = run,
                           .batch = LK_HEAD_MAX_TEXTS,
                           .options = &options,
                           .folder = cache ? cache : ""};
    lk_status status = lk_head_open_or_build(&weights, risk, &setup, &head->index);
    head->info.built = setup.built;
    head->info.cached = setup.cached;
    return status;
}

static lk_status use_threads(lk_llama_head *head, int32_t threads)
{
    if (head->query && head->query_threads == threads)
        return LK_OK;
    lk_head_query_destroy(head->query);
    head->query = NULL;
    head->query_threads = threads;
    const lk_head_query_options options = {.size = sizeof options,
                                           .threads = lk_llama_threads_of(&head->threads, threads),
                                           .score = lk_llama_matmul_score,
                                           .context = &head->matmul};
    return lk_head_query_create(head->index, &options, &head->query);
}

static lk_status prepare(lk_llama_head *head, struct llama_model *model, double risk,
                         const char *cache, const struct llama_context_params *params)
{
    head->model = model;
    lk_llama_dry_run run;
    lk_status status = lk_llama_dry_run_open(&run, model, params->n_threads_batch, &head->matmul,
                                             &head->info.idle);
    if (status == LK_OK && !head->info.idle) {
        status = lk_llama_threads_open(&head->threads);
        if (status == LK_OK)
            status = get_index(head, &run, risk, cache, params->n_threads_batch);
        if (status == LK_OK)
            status = use_threads(head, params->n_threads);
    }
    lk_llama_dry_run_close(&run);
    return status;
}

lk_status lk_llama_head_create(struct llama_model *model, double risk, const char *cache,
                               struct llama_context_params *params, lk_llama_head **out)
{
    if (!model || !(risk >= 0 && risk < 1) || (cache && !*cache) || !params || params->cb_eval ||
        !out)
        return LK_ERR_ARGUMENT;
    lk_llama_head *head = calloc(1, sizeof *head);
    lk_status status = head ? prepare(head, model, risk, cache, params) : LK_ERR_MEMORY;
    if (status != LK_OK) {
        lk_llama_head_destroy(head);
        return status;
    }
    if (!head->info.idle) {
        params->cb_eval = on_node;
        params->cb_eval_user_data = head;
    }
    *out = head;
    return LK_OK;
}

void lk_llama_head_destroy(lk_llama_head *head)
{
    if (!head)
        return;
    lk_head_query_destroy(head->query);
    lk_head_destroy(head->index);
    lk_llama_threads_close(&head->threads);
    lk_llama_matmul_close(&head->matmul);
    free(head);
}

lk_status lk_llama_head_describe(const lk_llama_head *head, lk_llama_head_info *info)
{
    if (!head || !info)
        return LK_ERR_ARGUMENT;
    *info = head->info;
    info->report.size = sizeof info->report;
    return info->skipped ? lk_head_query_report(head->query, &info->report) : LK_OK;
}

/* ---- Outputs ------------------------------------------------------------- */

static bool after_backend_sampler(struct llama_context *context, int32_t index)
{
    return llama_get_sampled_token_ith(context, index) != LLAMA_TOKEN_NULL ||
           llama_get_sampled_logits_ith(context, index);
}

lk_status lk_llama_head_row(lk_llama_head *head, struct llama_context *context, int32_t index,
                            lk_row *row)
{
    if (!head || !context || !row)
        return LK_ERR_ARGUMENT;
    head->info.skipped = false;
    if (after_backend_sampler(context, index))
        return LK_ERR_UNSUPPORTED;
    const float *logits = llama_get_logits_ith(context, index);
    if (!logits)
        return LK_ERR_ARGUMENT;
    if (!holds_a_state(logits)) {
        const struct llama_vocab *vocab = llama_model_get_vocab(llama_get_model(context));
        *row = (lk_row){.logits = logits, .count = (size_t)llama_vocab_n_tokens(vocab)};
        return LK_OK;
    }
    if (llama_get_model(context) != head->model || head->info.idle)
        return LK_ERR_ARGUMENT; /* the state is from another lk_llama_head */
    lk_status status = use_threads(head, llama_n_threads(context));
    if (status != LK_OK)
        return status;
    take_state(&head->matmul, logits);
    head->info.skipped = true;
    return lk_head_row(head->query, head->matmul.state, row);
}

lk_status lk_llama_head_fill(lk_llama_head *head, struct llama_context *context, int32_t index)
{
    lk_row row;
    lk_status status = lk_llama_head_row(head, context, index, &row);
    if (status == LK_ERR_UNSUPPORTED)
        return LK_OK;
    return status == LK_OK && head->info.skipped
               ? lk_head_logits(head->query, head->matmul.state,
                                llama_get_logits_ith(context, index))
               : status;
}

lk_status lk_llama_head_sample(lk_llama_head *head, lk_sampler *s, struct llama_context *context,
                               int32_t index, lk_workspace *ws, llama_token *token)
{
    lk_row row;
    lk_status status = token ? lk_llama_head_row(head, context, index, &row) : LK_ERR_ARGUMENT;
    if (status == LK_ERR_UNSUPPORTED)
        return lk_llama_sample(s, context, index, ws, token);
    int32_t drawn;
    if (status == LK_OK)
        status = lk_sample(s, &row, ws, &drawn);
    if (status == LK_OK)
        status = lk_sampler_accept(s, drawn);
    if (status == LK_OK)
        *token = drawn;
    return status;
}
