/* The functions of llama.cpp and ggml that the plug-in stands in for. Each ends in the original,
 * and does nothing else unless the context is one that we serve. docs/internals/architecture.md has
 * the plan.
 *
 * There are three ways in: LD_PRELOAD, the linker's --wrap for static programs (LKP_LINKED), and
 * lk_llama_plugin_enable for a program that has opened libllama for itself. */
#include "caller.h"
#include "draw.h"
#include "files.h"
#include "index.h"
#include "symbols.h"

#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#if defined(LKP_LINKED)
#define HOOK(name) __wrap_##name
#define ORIGINAL(name) (lkp_host_bind(), lkp_host.name)
#else
#define HOOK(name) name
/* A preloaded hook is also reached from libraries that the program has opened for itself. */
#define ORIGINAL(name) \
    (lkp_host_bind(),  \
     lkp_host.name ? lkp_host.name : (__typeof__(&name))lkp_symbol_behind(name, CALLER, #name))
#endif

#define DECLARE(name, result, parameters) EXPORTED result HOOK(name) parameters;
LKP_HOOKED(DECLARE)
LKP_HOOKED_IF_PRESENT(DECLARE)
/* NOLINTEND(bugprone-macro-parentheses) */

static _Atomic bool serves_only_enabled;

static _Thread_local lkp_context *decoding; /* whose llama_decode is running */

/* common_sampler_sample reads a row, copies it into a list, and applies samplers to that. This is
 * the row that it has read and not yet given to a chain. */
static _Thread_local struct {
    lkp_context *context;
    float *row;
    bool is_masked;
} pending;

/* ---- Passes -------------------------------------------------------------- */

static void end_decoding(lkp_context *const *outer)
{
    decoding = *outer;
}

static lkp_context *begin_decoding(llama_context *llama)
{
    lkp_context *outer = decoding;
    decoding = serves_only_enabled || !lkp_host_usable() ? lkp_context_find(llama)
                                                         : lkp_context_add(llama);
    if (decoding && pending.context == decoding)
        lkp_context_give_up(decoding,
                            "this llama.cpp samples in a way that logitkit does not know");
    pending.context = NULL;
    if (decoding)
        decoding->is_new_decode = true;
    return outer;
}

/* Until the end of the block, which an exception may leave. */
#define WHILE_DECODING(llama) \
    __attribute__((cleanup(end_decoding), unused)) lkp_context *const outer = begin_decoding(llama)

int32_t HOOK(llama_decode)(llama_context *llama, llama_batch batch)
{
    WHILE_DECODING(llama);
    return ORIGINAL(llama_decode)(llama, batch);
}

int32_t HOOK(llama_process)(llama_context *llama, int type, void *batch)
{
    WHILE_DECODING(llama);
    return ORIGINAL(llama_process)(llama, type, batch);
}

int HOOK(ggml_backend_sched_graph_compute_async)(ggml_scheduler *scheduler, ggml_graph *graph)
{
    if (lkp_index_is_writing())
        return lkp_index_compute(scheduler, graph);
    if (decoding)
        return lkp_context_compute(decoding, scheduler, graph);
    return ORIGINAL(ggml_backend_sched_graph_compute_async)(scheduler, graph);
}

void HOOK(ggml_backend_sched_set_eval_callback)(ggml_scheduler *scheduler, void *callback,
                                                void *data)
{
    if (decoding && callback)
        decoding->is_watched = true;
    ORIGINAL(ggml_backend_sched_set_eval_callback)(scheduler, callback, data);
}

/* ---- Readers of the logits ----------------------------------------------- */

static void end_reading(lkp_context *const *context)
{
    if (*context)
        pthread_mutex_unlock(&(*context)->reading);
}

static lkp_context *begin_reading(lkp_context *context)
{
    if (context)
        pthread_mutex_lock(&context->reading);
    return context;
}

/* A program may sample the outputs of a batch on several threads, and they share our memory. */
#define WHILE_READING(context) \
    __attribute__((cleanup(end_reading), unused)) lkp_context *const held = begin_reading(context)

static bool has_backend_sampler(llama_context *llama, int32_t i)
{
    return lkp_host.llama_get_sampled_token_ith(llama, i) >= 0 ||
           lkp_host.llama_get_sampled_logits_ith(llama, i);
}

float *HOOK(llama_get_logits)(llama_context *llama)
{
    float *rows = ORIGINAL(llama_get_logits)(llama);
    lkp_context *context = rows ? lkp_context_find(llama) : NULL;
    WHILE_READING(context);
    for (size_t i = 0; context && i < (context->outputs.count ? context->rows : 1); i++)
        lkp_context_fill(context, rows + i * context->scratch.vocab);
    return rows;
}

float *HOOK(llama_get_logits_ith)(llama_context *llama, int32_t i)
{
    float *row = ORIGINAL(llama_get_logits_ith)(llama, i);
    lkp_context *context = row ? lkp_context_find(llama) : NULL;
    WHILE_READING(context);
    if (context && lkp_called_by_sampler(CALLER) && !has_backend_sampler(llama, i)) {
        pending.context = context;
        pending.row = row;
        pending.is_masked = false;
    } else if (context) {
        lkp_context_fill(context, row);
    }
    return row;
}

static bool is_copy_of_pending_row(const llama_candidates *list)
{
    const size_t last = pending.context->scratch.vocab - 1;
    return list->size == last + 1 && !list->sorted && list->data[last].id == (int32_t)last;
}

void HOOK(llama_sampler_apply)(llama_sampler *sampler, llama_candidates *list)
{
    lkp_context *context = pending.context;
    if (context && sampler && is_copy_of_pending_row(list)) {
        WHILE_READING(context);
        /* A mask does not look at the logits, so it can run on a placeholder's. */
        const bool is_mask = lkp_is_mask(sampler);
        pending.is_masked |= is_mask;
        pending.context = is_mask ? context : NULL;
        if (strcmp(lkp_sampler_name(sampler), "chain") == 0) {
            lkp_draw_from_list(context, sampler, pending.row, pending.is_masked, list);
            return;
        }
        if (!is_mask)
            lkp_fill_list(context, pending.row, list);
    }
    ORIGINAL(llama_sampler_apply)(sampler, list);
}

/* We do the original's work ourselves: a compiler may have inlined its calls, past our hooks. */
int32_t HOOK(llama_sampler_sample)(llama_sampler *sampler, llama_context *llama, int32_t i)
{
    lkp_context *context = lkp_context_find(llama);
    WHILE_READING(context);
    float *row =
        context && !has_backend_sampler(llama, i) ? lkp_host.llama_get_logits_ith(llama, i) : NULL;
    const int32_t token = row ? lkp_draw_from_row(context, sampler, row) : -1;
    if (token >= 0) {
        lkp_host.llama_sampler_accept(sampler, token);
        return token;
    }
    if (row)
        lkp_context_fill(context, row);
    return ORIGINAL(llama_sampler_sample)(sampler, llama, i);
}

/* ---- Lifetimes ----------------------------------------------------------- */

gguf_context *HOOK(gguf_init_from_file)(const char *path, gguf_init_params params)
{
    lkp_files_note(path);
    return ORIGINAL(gguf_init_from_file)(path, params);
}

void HOOK(llama_free)(llama_context *llama)
{
    if (pending.context && pending.context == lkp_context_find(llama))
        pending.context = NULL;
    lkp_context_remove(llama);
    ORIGINAL(llama_free)(llama);
}

void HOOK(llama_sampler_free)(llama_sampler *sampler)
{
    lkp_chain_forget(sampler);
    ORIGINAL(llama_sampler_free)(sampler);
}

void HOOK(llama_sampler_copy)(const llama_sampler *from, llama_sampler *to)
{
    lkp_chain_forget(to);
    ORIGINAL(llama_sampler_copy)(from, to);
}

/* ---- For python/logitkit/llama_cpp.py ------------------------------------ */

#if !defined(LKP_LINKED)

/* Serves one context of a libllama that was opened with dlopen. If it can, the caller must then
 * reach all of the llama_* functions above through this library. */
EXPORTED int lk_llama_plugin_enable(void *library, llama_context *llama, const char *model_path,
                                    bool verbose);

/* Computes any rows that were skipped, and stops serving that context. */
EXPORTED void lk_llama_plugin_disable(llama_context *llama);

#define REDIRECT(name) lkp_redirect_import(lkp_host.llama_free, #name, name)

int lk_llama_plugin_enable(void *library, llama_context *llama, const char *model_path,
                           bool verbose)
{
    serves_only_enabled = true;
    lkp_host_bind_to(library);
    lkp_context *context = lkp_host_usable() ? lkp_context_add(llama) : NULL;
    if (!context)
        return false;
    lkp_files_note(model_path);
    context->is_quiet = !verbose;
    context->opens_at_once = true;
    if (!REDIRECT(ggml_backend_sched_set_eval_callback) ||
        !REDIRECT(ggml_backend_sched_graph_compute_async))
        lkp_context_give_up(context, "this libllama has ggml built in, not as a shared library");
    return true;
}

void lk_llama_plugin_disable(llama_context *llama)
{
    const lkp_context *context = lkp_context_find(llama);
    if (context && context->outputs.count)
        llama_get_logits(llama);
    lkp_context_remove(llama);
}

#endif
