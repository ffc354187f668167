/* Generates text from a GGUF model with llama.cpp's samplers or with logitkit, and times it. */
#define _POSIX_C_SOURCE 200809L

#include "generator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* llama.cpp 1.0.0 deprecates llama_decode, and build 9222 has nothing else. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

_Noreturn void fail(const char *what, const char *why)
{
    fprintf(stderr, "generate: %s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

void must(lk_status status)
{
    if (status != LK_OK)
        fail("logitkit", lk_status_string(status));
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        must(LK_ERR_MEMORY);
    return memory;
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* It waits for the logits, so that none of the model's time counts as sampling. */
static void decode(struct llama_context *context, llama_token *tokens, int32_t count)
{
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0)
        fail("llama_decode", "failed");
    llama_synchronize(context);
}

/* One way's text, from a context of its own. */
typedef struct {
    way way;
    struct llama_context *context;
    sampler sampler;
    int32_t prompt_length, held, room, count; /* tokens */
    llama_token next;                         /* for the model to read */
    bool ended;
    double seconds, sampling_seconds;
    FILE *text; /* the standard output, or `kept` while several ways take turns */
    char *kept;
    size_t kept_size;
} generation;

static const struct llama_vocab *vocab_of(const generation *g)
{
    return llama_model_get_vocab(llama_get_model(g->context));
}

static void start(generation *g, const options *o, struct llama_model *model)
{
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    int32_t bytes = (int32_t)strlen(o->prompt), most = llama_model_n_ctx_train(model);
    int32_t length = -llama_tokenize(vocab, o->prompt, bytes, NULL, 0, true, true);
    g->room = o->context ? o->context : length < most - o->tokens ? length + o->tokens + 1 : most;
    if (length < 1 || length > g->room - 2)
        fail("the prompt", "must have a token, and leave room for two more in the context");
    llama_token *prompt = allocate((size_t)length, sizeof *prompt);
    llama_tokenize(vocab, o->prompt, bytes, prompt, length, true, true);

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = (uint32_t)g->room;
    params.n_threads = params.n_threads_batch = o->threads;
    g->sampler = open_sampler(o, g->way, model, &params, prompt, length);
    g->context = llama_init_from_model(model, params);
    if (!g->context)
        fail(o->model, "cannot get a context");
    g->prompt_length = length;
    g->held = length - 1;
    g->next = prompt[length - 1];
    if (g->held > 0)
        decode(g->context, prompt, g->held);
    free(prompt);
}

/* Drops the older half of the output, from the model's cache and the sampler alike. */
static void shift_context(generation *g)
{
    llama_memory_t memory = llama_get_memory(g->context);
    int32_t keep = g->prompt_length, n = (g->held - keep) / 2;
    if (!llama_memory_can_shift(memory) || !llama_memory_seq_rm(memory, 0, keep, keep + n))
        fail("the context", "is full, and this model cannot shift it");
    llama_memory_seq_add(memory, 0, keep + n, -1, -n);
    if (g->sampler.ours)
        must(lk_sampler_forget(g->sampler.ours, (size_t)keep, (size_t)n));
    g->held -= n;
}

static void write_token(const generation *g, llama_token token)
{
    int32_t size = -llama_token_to_piece(vocab_of(g), token, NULL, 0, 0, true);
    char *piece = allocate((size_t)size + 1, 1);
    llama_token_to_piece(vocab_of(g), token, piece, size, 0, true);
    fwrite(piece, 1, (size_t)size, g->text);
    fflush(g->text);
    free(piece);
}

/* One forward pass and one sampling. The pass over the rest of the prompt is not timed. */
static void take_turn(generation *g, const options *o)
{
    double before = seconds_now();
    if (g->held == g->room)
        shift_context(g);
    decode(g->context, &g->next, 1);
    g->held++;
    double decoded = seconds_now();
    g->next = next_token(&g->sampler, g->context);
    g->sampling_seconds += seconds_now() - decoded;
    g->seconds += seconds_now() - before;
    g->count++;
    g->ended = !o->ignore_eos && llama_vocab_is_eog(vocab_of(g), g->next);
    if (!g->ended)
        write_token(g, g->next);
}

static void finish(generation *g)
{
    if (g->text != stdout) {
        fclose(g->text);
        printf("[%s]", way_names[g->way]);
        fwrite(g->kept, 1, g->kept_size, stdout);
        free(g->kept);
    }
    if (printf("\n") < 0 || fflush(stdout) != 0)
        fail("the standard output", "cannot be written");
    fprintf(stderr, "%s: %d tokens, %.1f us of sampling a token, %.2f tokens a second\n",
            way_names[g->way], g->count, g->sampling_seconds / g->count * 1e6,
            g->count / g->seconds);
    if (g->sampler.head)
        fprintf(stderr, "head: computed %.2f%% of the logits\n",
                100.0 * g->sampler.scored / g->count / lk_sampler_vocab(g->sampler.ours));
    llama_free(g->context);
    close_sampler(&g->sampler);
}

/* Taking turns lets the machine's drift reach every way alike. */
static void generate(const options *o, struct llama_model *model)
{
    generation all[WAYS], *end = all;
    for (way w = 0; w < WAYS; w++)
        if (o->ways[w])
            *end++ = (generation){.way = w};
    for (generation *g = all; g < end; g++) {
        g->text = end - all == 1 ? stdout : open_memstream(&g->kept, &g->kept_size);
        if (!g->text)
            must(LK_ERR_MEMORY);
        start(g, o, model);
    }
    for (int32_t turn = 0; turn < o->tokens; turn++)
        for (generation *g = all; g < end; g++)
            if (!g->ended)
                take_turn(g, o);
    for (generation *g = all; g < end; g++)
        finish(g);
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused)
{
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

int main(int argc, char **argv)
{
    options o = parse(argc, argv);
    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(o.model, llama_model_default_params());
    if (!model)
        fail(o.model, "cannot be loaded");
    generate(&o, model);
    lk_sampler_destroy(o.settings);
    llama_model_free(model);
    llama_backend_free();
    return EXIT_SUCCESS;
}
