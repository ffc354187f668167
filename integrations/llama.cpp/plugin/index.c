#include "index.h"

#include "tail.h"

#include <logitkit/cache.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXTS = LK_HEAD_MAX_TEXTS };

typedef struct {
    llama_context *users, *ours; /* ours is made only if the index must be built */
    size_t vocab, width;
    float *states; /* of the batch that is running */
    size_t room;   /* for so many more */
} writer;

static _Thread_local writer *writing;

bool lkp_index_is_writing(void)
{
    return writing != NULL;
}

int lkp_index_compute(ggml_scheduler *scheduler, ggml_graph *graph)
{
    const int status = lkp_host.ggml_backend_sched_graph_compute_async(scheduler, graph);
    lkp_host.ggml_backend_sched_synchronize(scheduler);
    const lkp_tail tail = lkp_tail_of(scheduler, graph);
    if (status == GGML_SUCCESS && !tail.objection && tail.outputs <= writing->room &&
        (size_t)tail.state->ne[0] == writing->width) {
        memcpy(writing->states, tail.state->data, tail.outputs * writing->width * sizeof(float));
        writing->states += tail.outputs * writing->width;
        writing->room -= tail.outputs;
    }
    return status;
}

static llama_context *new_context(llama_context *users)
{
    llama_model *model = lkp_host.llama_get_model(users);
    llama_context_params params = lkp_host.llama_context_default_params();
    const bool fields_are_in_place = params.n_batch >= params.n_ubatch && params.n_seq_max == 1;
    if (!fields_are_in_place || lkp_host.llama_model_has_encoder(model))
        return NULL;
    params.n_ctx = TEXTS * LK_HEAD_TEXT_LENGTH;
    params.n_batch = params.n_ubatch = params.n_seq_max = TEXTS;
    llama_context *context = lkp_host.llama_init_from_model(model, params);
    const int32_t threads = lkp_host.llama_n_threads(users);
    if (context)
        lkp_host.llama_set_n_threads(context, threads, threads);
    return context;
}

static bool run_batch(writer *w, const int32_t *tokens, size_t n, size_t position)
{
    int32_t positions[TEXTS], ids[TEXTS], *lists[TEXTS], list_lengths[TEXTS];
    int8_t wanted[TEXTS];
    for (size_t i = 0; i < n; i++) {
        positions[i] = (int32_t)position;
        ids[i] = (int32_t)i;
        lists[i] = &ids[i];
        list_lengths[i] = 1;
        wanted[i] = true;
    }
    llama_batch batch = lkp_host.llama_batch_get_one(tokens, (int32_t)n);
    if (batch.count != (int32_t)n || batch.tokens != tokens)
        return false;
    batch.positions = positions;
    batch.sequence_counts = list_lengths;
    batch.sequences = lists;
    batch.wanted = wanted;
    writing = w;
    const bool ran = lkp_host.llama_decode(w->ours, batch) == 0;
    writing = NULL;
    return ran;
}

static bool decode(void *context, const int32_t *tokens, size_t n, size_t position, float *hidden,
                   float *logits)
{
    writer *w = context;
    if (!w->ours && !(w->ours = new_context(w->users)))
        return false;
    const llama_vocab *vocab = lkp_host.llama_model_get_vocab(lkp_host.llama_get_model(w->ours));
    const bool needs_bos = position == 0 && lkp_host.llama_vocab_get_add_bos(vocab);
    int32_t fed[TEXTS];
    for (size_t i = 0; i < n; i++)
        fed[i] = needs_bos ? lkp_host.llama_vocab_bos(vocab) : tokens[i];
    if (position == 0)
        lkp_host.llama_memory_clear(lkp_host.llama_get_memory(w->ours), true);
    w->states = hidden;
    w->room = n;
    const float *rows = run_batch(w, fed, n, position) ? lkp_host.llama_get_logits(w->ours) : NULL;
    if (rows)
        memcpy(logits, rows, n * w->vocab * sizeof *logits);
    return rows && w->room == 0;
}

lk_status lkp_index_open(llama_context *context, const lk_head_weights *weights,
                         lk_head_threads threads, const char **origin, lk_head **out)
{
    const char *moved = getenv("LLAMA_CACHE");
    char *folder = NULL;
    if (moved && *moved && asprintf(&folder, "%s/logitkit", moved) < 0)
        return LK_ERR_MEMORY;
    writer w = {.users = context, .vocab = weights->vocab, .width = weights->width};
    const lk_head_build_options options = {.size = sizeof options, .threads = threads};
    lk_head_setup setup = {.size = sizeof setup,
                           .decode = decode,
                           .context = &w,
                           .batch = TEXTS,
                           .options = &options,
                           .folder = folder};
    const lk_status status = lk_head_open_or_build(weights, LK_HEAD_RISK, &setup, out);
    *origin = !setup.built ? "the cached index"
              : setup.cached
                  ? "a new index"
                  : "a new index that could not be cached. Set LLAMA_CACHE to a writable folder";
    if (w.ours)
        lkp_host.llama_free(w.ours);
    free(folder);
    return status;
}
