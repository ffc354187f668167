#include "context.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* Opening a head reads its weights, which a short-lived context would not earn back. The first
     * context does it at once, while the program warms up; others wait for so many tokens. */
    TOKENS_BEFORE_OPENING = 16,

    /* A step that needs the whole row after all (a miss) wastes one read of the index, and any
     * other saves over twice that. When the misses outweigh the hits, skipping pauses. */
    HIT_WORTH = 2,
    MOST_MISSES = 6,
    PAUSE = 128, /* forward passes */

    PASSES_WITHOUT_A_SAMPLER = 8, /* before the log says so */
    FIRST_REPORT = 256,
    REPORT_GROWTH = 4
};

/* ---- The log ------------------------------------------------------------- */

static void say_why_not(lkp_context *context, const char *reason)
{
    const size_t most = context->is_quiet ? 0 : sizeof context->said / sizeof *context->said;
    for (size_t i = 0; i < most && context->said[i] != reason; i++) {
        if (!context->said[i]) {
            context->said[i] = reason;
            lkp_log("llama.cpp computes the LM head: %s", reason);
            return;
        }
    }
}

static void report(const lkp_context *context)
{
    if (!context->is_quiet && context->tokens)
        lkp_log("%llu of %llu tokens (%.0f%%) skipped the LM head",
                (unsigned long long)context->skipped_tokens, (unsigned long long)context->tokens,
                100.0 * (double)context->skipped_tokens / (double)context->tokens);
}

/* ---- The contexts -------------------------------------------------------- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static lkp_context *contexts;

static lkp_context **place_of(const llama_context *llama)
{
    lkp_context **place = &contexts;
    while (*place && (*place)->llama != llama)
        place = &(*place)->next;
    return place;
}

lkp_context *lkp_context_find(const llama_context *llama)
{
    pthread_mutex_lock(&lock);
    lkp_context *context = *place_of(llama);
    pthread_mutex_unlock(&lock);
    return context;
}

lkp_context *lkp_context_add(llama_context *llama)
{
    static bool is_first = true;
    lkp_context *context = lkp_context_find(llama);
    if (context || !llama || !(context = calloc(1, sizeof *context)))
        return context;
    *context = (lkp_context){.llama = llama, .next_report = FIRST_REPORT};
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&context->reading, &recursive);
    context->outputs.head = &context->head;
    const llama_vocab *vocab = lkp_host.llama_model_get_vocab(lkp_host.llama_get_model(llama));
    if (!lkp_scratch_open(&context->scratch, (size_t)lkp_host.llama_vocab_n_tokens(vocab))) {
        lkp_scratch_close(&context->scratch);
        free(context);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    context->opens_at_once = is_first;
    is_first = false;
    *place_of(llama) = context;
    pthread_mutex_unlock(&lock);
    return context;
}

void lkp_context_remove(const llama_context *llama)
{
    pthread_mutex_lock(&lock);
    lkp_context **place = place_of(llama), *context = *place;
    if (context)
        *place = context->next;
    pthread_mutex_unlock(&lock);
    if (!context)
        return;
    report(context);
    lkp_outputs_close(&context->outputs);
    lkp_head_close(&context->head);
    lkp_scratch_close(&context->scratch);
    free(context);
}

/* ---- Passes -------------------------------------------------------------- */

void lkp_context_give_up(lkp_context *context, const char *reason)
{
    context->stage = LKP_HEAD_REFUSED;
    say_why_not(context, reason);
}

static void open_head(lkp_context *context, const lkp_tail *tail, ggml_graph *graph)
{
    const char *objection = lkp_may_skip()
                                ? lkp_head_open(&context->head, context->llama, tail, graph)
                                : "LOGITKIT_SAMPLER is direct";
    if (objection) {
        lkp_head_close(&context->head);
        lkp_context_give_up(context, objection);
        return;
    }
    context->stage = LKP_HEAD_OPEN;
    if (!context->is_quiet)
        lkp_log("on: skipping the LM head (%s%s), with %s. Version %s, on %s",
                lkp_is_plain(tail->formula.weights) ? "" : "repacked ",
                lkp_host.ggml_type_name(tail->formula.weights->type), context->head.origin,
                lk_version(), lk_backend());
}

/* Not at the start of llama_decode: if that fails early, the last logits can still be read. */
static void forget_last_outputs(lkp_context *context)
{
    if (context->had_whole_row || context->had_short_list)
        context->skips = !context->had_whole_row;
    if (context->stage == LKP_HEAD_OPEN && context->had_whole_row && context->tokens == 0 &&
        ++context->passes_read_by_others == PASSES_WITHOUT_A_SAMPLER)
        say_why_not(context, "the program reads all logits itself, or its symbols are stripped");
    context->pause -= context->pause > 0;
    context->had_short_list = context->had_whole_row = context->is_new_decode = false;
    context->outputs.count = context->rows = 0;
}

static bool should_skip(lkp_context *context, const lkp_tail *tail)
{
    return context->stage == LKP_HEAD_OPEN && context->skips && context->pause == 0 &&
           tail->backend == context->head.backend.cpu &&
           lkp_formulas_equal(&tail->formula, &context->head.formula) &&
           lk_head_pays(context->scratch.selector, context->outputs.count + tail->outputs) &&
           lkp_outputs_reserve(&context->outputs, tail->outputs);
}

int lkp_context_compute(lkp_context *context, ggml_scheduler *scheduler, ggml_graph *graph)
{
    const lkp_tail tail = lkp_tail_of(scheduler, graph);
    if (tail.outputs && context->is_new_decode)
        forget_last_outputs(context);
    context->rows += tail.outputs;
    const char *objection = context->is_watched ? "the program watches its graph" : tail.objection;

    if (!objection && should_skip(context, &tail)) {
        const int status = lkp_tail_skip(&tail, scheduler, graph);
        if (status == GGML_SUCCESS)
            lkp_outputs_add(&context->outputs, &tail);
        return status;
    }
    const int status = lkp_host.ggml_backend_sched_graph_compute_async(scheduler, graph);
    /* Learn nothing from a large batch: ggml may give that one to BLAS or a GPU. */
    if (status != GGML_SUCCESS || tail.outputs == 0 || tail.outputs > LKP_MOST_OUTPUTS)
        return status;
    if (objection && context->stage != LKP_HEAD_REFUSED) {
        say_why_not(context, objection);
    } else if (context->stage == LKP_HEAD_UNSEEN &&
               (context->opens_at_once || context->tokens >= TOKENS_BEFORE_OPENING)) {
        lkp_host.ggml_backend_sched_synchronize(scheduler);
        open_head(context, &tail, graph);
    }
    return status;
}

/* ---- Readers ------------------------------------------------------------- */

void lkp_context_fill(lkp_context *context, float *row)
{
    if (context->stage == LKP_HEAD_OPEN && context->had_short_list)
        say_why_not(context, "the program also reads every logit, as it does for logprobs");
    context->had_whole_row = true;
    lkp_outputs_fill(&context->outputs, row);
}

void lkp_context_count(lkp_context *context, bool could, bool was_skipped, bool did)
{
    context->had_short_list |= could;
    context->had_whole_row |= !could;
    if (context->stage == LKP_HEAD_UNSEEN && context->rows == 0)
        say_why_not(context, "this model's graph has no node named result_output");
    if (!could && context->stage == LKP_HEAD_OPEN)
        say_why_not(context, "a request's samplers need every logit. They would not with a top-k "
                             "of up to 100 first, and no penalty that raises logits");
    if (could && did) {
        context->misses -= context->misses < HIT_WORTH ? context->misses : HIT_WORTH;
    } else if (could && was_skipped && ++context->misses > MOST_MISSES) {
        context->misses = MOST_MISSES - 1;
        context->pause = PAUSE;
    }
    context->skipped_tokens += did;
    if (++context->tokens == context->next_report) {
        context->next_report *= REPORT_GROWTH;
        if (!isatty(STDERR_FILENO)) /* there it could land in the middle of llama-cli's reply */
            report(context);
    }
}
