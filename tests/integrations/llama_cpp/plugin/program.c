/* A program on libllama that knows nothing of logitkit: program MODEL [THREADS]. It prints the
 * tokens that it draws, and a hash of the logits that it reads, which no plug-in may change. */
#include <llama.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and earlier versions have nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { TEXTS = 4, STEPS = 24 };

static size_t vocab;
static uint64_t hash;

static void read_logits(const float *logits, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        uint32_t bits;
        memcpy(&bits, &logits[i], sizeof bits);
        hash = (hash ^ bits) * 0x100000001b3U;
    }
}

static const char *reader_name(const struct llama_sampler *sampler)
{
    (void)sampler;
    return "reader";
}

static void reader_apply(struct llama_sampler *sampler, llama_token_data_array *list)
{
    (void)sampler;
    for (size_t i = 0; i < list->size; i++)
        read_logits(&list->data[i].logit, 1);
}

static bool watch(struct ggml_tensor *node, bool ask, void *unused)
{
    (void)unused;
    if (!ask)
        read_logits(node->data, (size_t)ggml_nelements(node));
    return !ask || strcmp(node->name, "result_output") == 0;
}

static struct llama_sampler *chat(uint32_t seed)
{
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(seed % 2 ? 10 : 20));
    llama_sampler_chain_add(chain, llama_sampler_init_top_p(0.95F, 0));
    llama_sampler_chain_add(chain, llama_sampler_init_min_p(0.05F, 0));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(seed));
    return chain;
}

/* Late in a text, the program does what a plug-in cannot have foreseen. */
static void surprise(struct llama_context *context, struct llama_sampler *chain, int step)
{
    static struct llama_sampler_i reader = {.name = reader_name, .apply = reader_apply};
    if (step == STEPS - 7)
        read_logits(llama_get_logits_ith(context, -1), vocab);
    if (step == STEPS - 2) {
        struct llama_sampler *links[4];
        for (int i = 0; i < 4; i++)
            links[i] = llama_sampler_chain_remove(chain, 0);
        llama_sampler_chain_add(chain, llama_sampler_init(&reader, NULL));
        for (int i = 0; i < 4; i++)
            llama_sampler_chain_add(chain, links[i]);
    }
}

typedef struct {
    struct llama_sampler *chain;
    struct llama_context *context;
    int output;
    llama_token *token;
} draw;

static void *run_draw(void *argument)
{
    const draw *d = argument;
    *d->token = llama_sampler_sample(d->chain, d->context, d->output);
    return NULL;
}

/* After the first, which makes llama.cpp order its outputs, they are drawn side by side. */
static void draw_all(struct llama_context *context, struct llama_sampler **chains,
                     llama_batch batch)
{
    draw draws[TEXTS];
    pthread_t threads[TEXTS];
    batch.token[0] = llama_sampler_sample(chains[0], context, 0);
    for (int i = 1; i < batch.n_tokens; i++) {
        draws[i] = (draw){chains[i], context, i, &batch.token[i]};
        if (pthread_create(&threads[i], NULL, run_draw, &draws[i]) != 0)
            exit(2);
    }
    for (int i = 1; i < batch.n_tokens; i++)
        pthread_join(threads[i], NULL);
}

static void write_texts(struct llama_context *context, int texts)
{
    struct llama_sampler *chains[TEXTS];
    llama_batch batch = llama_batch_init(texts, 0, 1);
    batch.n_tokens = texts;
    for (int i = 0; i < texts; i++) {
        chains[i] = chat((uint32_t)(texts + i));
        batch.token[i] = 300 + i;
        batch.n_seq_id[i] = batch.logits[i] = 1;
        batch.seq_id[i][0] = texts - 1 - i; /* so that llama.cpp may have to reorder its outputs */
    }
    llama_memory_clear(llama_get_memory(context), true);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < texts; i++)
            batch.pos[i] = step;
        if (llama_decode(context, batch) != 0)
            exit(2);
        surprise(context, chains[0], step);
        draw_all(context, chains, batch);
        for (int i = 0; i < texts; i++)
            printf("%d ", batch.token[i]);
        if (step == STEPS - 4)
            read_logits(llama_get_logits(context), (size_t)texts * vocab);
    }
    printf("%llx\n", (unsigned long long)hash);
    for (int i = 0; i < texts; i++)
        llama_sampler_free(chains[i]);
    llama_batch_free(batch);
}

int main(int count, char **arguments)
{
    llama_backend_init();
    ggml_backend_load_all();
    struct llama_model *model =
        count > 1 ? llama_model_load_from_file(arguments[1], llama_model_default_params()) : NULL;
    if (!model)
        return 2;
    vocab = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    struct llama_context_params params = llama_context_default_params();
    params.n_seq_max = TEXTS;
    params.n_batch = params.n_ubatch = 64;
    params.n_threads = params.n_threads_batch = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 1;
    for (int watched = 0; watched < 2; watched++) {
        params.cb_eval = watched ? watch : NULL;
        struct llama_context *context = llama_init_from_model(model, params);
        if (!context)
            return 2;
        write_texts(context, 1);
        if (!watched)
            write_texts(context, TEXTS);
        llama_free(context);
    }
    llama_model_free(model);
    return 0;
}
