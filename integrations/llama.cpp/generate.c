/* Generates text from a GGUF model with llama.cpp's samplers or with logitkit, and times it. */
#define _POSIX_C_SOURCE 200809L

#include "logitkit-llama.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char usage[] =
    "usage: generate [OPTION]... MODEL.gguf PROMPT\n"
    "  --sampler WAY  direct (the default), chain, or stock for llama.cpp's own\n"
    "  --tokens N     at most this many (64)\n"
    "  --ignore-eos   go on after the model's last token\n"
    "  --threads N    for the model (1)\n"
    "  --seed N       (1)\n"
    "  --temperature, --top_k, --top_p, --min_p, --repetition_penalty, --frequency_penalty,\n"
    "  --presence_penalty, --penalty_window: each takes a value\n"
    "The text goes to the standard output, and the times to the standard error.\n";

typedef enum { DIRECT, CHAIN, STOCK } way;

typedef struct {
    const char *model, *prompt;
    way way;
    int32_t tokens, threads, seed;
    bool ignore_eos;
    lk_sampler *settings; /* with a vocabulary of 1: the model's is not known yet */
} options;

static _Noreturn void fail(const char *what, const char *why)
{
    fprintf(stderr, "generate: %s: %s\n", what, why);
    exit(EXIT_FAILURE);
}

static void must(lk_status status)
{
    if (status != LK_OK)
        fail("logitkit", lk_status_string(status));
}

/* ---- Options ------------------------------------------------------------- */

static double number(const char *name)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end)
        fail(name, "must be a number");
    return value;
}

static int32_t whole_number(const char *name, int32_t least, int32_t greatest)
{
    double value = number(name);
    if (!(value >= least && value <= greatest) || value != (int32_t)value)
        fail(name, "is out of range");
    return (int32_t)value;
}

static way way_named(const char *name)
{
    static const char *const names[] = {[DIRECT] = "direct", [CHAIN] = "chain", [STOCK] = "stock"};
    for (way w = DIRECT; w <= STOCK; w++)
        if (strcmp(name, names[w]) == 0)
            return w;
    fail("sampler", "must be direct, chain or stock");
}

static void set_param(lk_sampler *s, const char *name)
{
    lk_param param;
    must(lk_param_find(name, &param));
    if (lk_sampler_set(s, param, number(name)) != LK_OK) {
        fprintf(stderr, "generate: %s: must be %s\n", name, lk_param_describe(param)->range);
        exit(EXIT_FAILURE);
    }
}

static options parse(int argc, char **argv)
{
    static const struct option known[] = {{"sampler", required_argument, NULL, 'w'},
                                          {"tokens", required_argument, NULL, 'n'},
                                          {"ignore-eos", no_argument, NULL, 'e'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"temperature", required_argument, NULL, 'p'},
                                          {"top_k", required_argument, NULL, 'p'},
                                          {"top_p", required_argument, NULL, 'p'},
                                          {"min_p", required_argument, NULL, 'p'},
                                          {"repetition_penalty", required_argument, NULL, 'p'},
                                          {"frequency_penalty", required_argument, NULL, 'p'},
                                          {"presence_penalty", required_argument, NULL, 'p'},
                                          {"penalty_window", required_argument, NULL, 'p'},
                                          {0}};
    options o = {.tokens = 64, .threads = 1, .seed = 1};
    must(lk_sampler_create(1, 0, &o.settings));
    must(lk_sampler_preset(o.settings, "llama.cpp"));
    int kind, index = 0;
    while ((kind = getopt_long(argc, argv, "", known, &index)) != -1 && kind != 'h' &&
           kind != '?') {
        const char *name = known[index].name;
        if (kind == 'w')
            o.way = way_named(optarg);
        else if (kind == 'n')
            o.tokens = whole_number(name, 1, 1 << 20);
        else if (kind == 'e')
            o.ignore_eos = true;
        else if (kind == 't')
            o.threads = whole_number(name, 1, 512);
        else if (kind == 's')
            o.seed = whole_number(name, 0, INT32_MAX);
        else
            set_param(o.settings, name);
    }
    if (kind != -1 || argc - optind != 2) {
        fputs(usage, kind == 'h' ? stdout : stderr);
        exit(kind == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    o.model = argv[optind];
    o.prompt = argv[optind + 1];
    return o;
}

/* ---- Samplers ------------------------------------------------------------ */

static double setting(const options *o, lk_param param)
{
    double value;
    must(lk_sampler_get(o->settings, param, &value));
    return value;
}

static lk_sampler *new_sampler(const options *o, const struct llama_vocab *vocab)
{
    lk_sampler *s;
    must(lk_sampler_create((size_t)llama_vocab_n_tokens(vocab), (uint64_t)o->seed, &s));
    must(lk_sampler_preset(s, "llama.cpp"));
    for (lk_param param = 0; lk_param_describe(param); param++)
        must(lk_sampler_set(s, param, setting(o, param)));
    return s;
}

/* -1, and all that is past `most`, is `most`. */
static int32_t count_setting(const options *o, lk_param param, int32_t most)
{
    double value = setting(o, param);
    return value < 0 || value > most ? most : (int32_t)value;
}

/* In llama.cpp's usual order. It skips each of these by itself when its value is neutral. */
static void add_stock(struct llama_sampler *chain, const options *o, int32_t vocab, int32_t length)
{
    float temperature = (float)setting(o, LK_TEMPERATURE);
    int32_t top_k = count_setting(o, LK_TOP_K, vocab);
    llama_sampler_chain_add(
        chain, llama_sampler_init_penalties(count_setting(o, LK_PENALTY_WINDOW, length),
                                            (float)setting(o, LK_REPETITION_PENALTY),
                                            (float)setting(o, LK_FREQUENCY_PENALTY),
                                            (float)setting(o, LK_PRESENCE_PENALTY)));
    if (temperature == 0) {
        llama_sampler_chain_add(chain, llama_sampler_init_greedy());
        return;
    }
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(top_k < vocab ? top_k : 0));
    llama_sampler_chain_add(chain, llama_sampler_init_top_p((float)setting(o, LK_TOP_P), 0));
    llama_sampler_chain_add(chain, llama_sampler_init_min_p((float)setting(o, LK_MIN_P), 0));
    llama_sampler_chain_add(chain, llama_sampler_init_temp(temperature));
    llama_sampler_chain_add(chain, llama_sampler_init_dist((uint32_t)o->seed));
}

/* A chain, or else the sampler for the direct call. */
typedef struct {
    struct llama_sampler *chain, *wrapper;
    lk_sampler *direct;
} sampler;

static sampler open_sampler(const options *o, const struct llama_vocab *vocab,
                            const llama_token *prompt, int32_t length)
{
    sampler s = {0};
    if (o->way == DIRECT) {
        s.direct = new_sampler(o, vocab);
        must(lk_sampler_prompt(s.direct, prompt, (size_t)length));
        return s;
    }
    s.chain = llama_sampler_chain_init((llama_sampler_chain_params){.no_perf = true});
    if (o->way == CHAIN) {
        s.wrapper = lk_llama_wrap(new_sampler(o, vocab), LK_LLAMA_DRAW, llama_vocab_eos(vocab));
        if (!s.wrapper)
            fail(o->model, "has no last token, or the memory ran out");
        llama_sampler_chain_add(s.chain, s.wrapper);
    } else {
        add_stock(s.chain, o, llama_vocab_n_tokens(vocab), length + o->tokens);
    }
    for (int32_t i = 0; i < length; i++)
        llama_sampler_accept(s.chain, prompt[i]);
    return s;
}

static llama_token next_token(const sampler *s, struct llama_context *context)
{
    llama_token token = LLAMA_TOKEN_NULL;
    if (s->chain)
        token = llama_sampler_sample(s->chain, context, -1);
    else
        must(lk_llama_sample(s->direct, context, -1, NULL, &token));
    if (s->wrapper)
        must(lk_llama_status(s->wrapper));
    return token;
}

/* ---- The loop ------------------------------------------------------------ */

static void *allocate(size_t count, size_t size)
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

static void print_token(const struct llama_vocab *vocab, llama_token token)
{
    int32_t size = -llama_token_to_piece(vocab, token, NULL, 0, 0, true);
    char *piece = allocate((size_t)size + 1, 1);
    llama_token_to_piece(vocab, token, piece, size, 0, true);
    fwrite(piece, 1, (size_t)size, stdout);
    fflush(stdout);
    free(piece);
}

/* A turn of the loop is one sampling and one forward pass. The prompt's pass is not timed. */
static void generate(const options *o, struct llama_context *context, const sampler *s)
{
    const struct llama_vocab *vocab = llama_model_get_vocab(llama_get_model(context));
    double start = seconds_now(), sampling = 0;
    int32_t count = 0;
    for (bool ended = false; !ended && count < o->tokens; count++) {
        double before = seconds_now();
        llama_token token = next_token(s, context);
        sampling += seconds_now() - before;
        ended = !o->ignore_eos && llama_vocab_is_eog(vocab, token);
        if (!ended)
            print_token(vocab, token);
        decode(context, &token, 1);
    }
    double elapsed = seconds_now() - start;
    printf("\n");
    fprintf(stderr, "%d tokens, %.1f us of sampling a token, %.2f tokens a second\n", count,
            sampling / count * 1e6, count / elapsed);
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
    const struct llama_vocab *vocab = llama_model_get_vocab(model);

    int32_t bytes = (int32_t)strlen(o.prompt);
    int32_t length = -llama_tokenize(vocab, o.prompt, bytes, NULL, 0, true, true);
    if (length < 1 || length > llama_model_n_ctx_train(model) - o.tokens)
        fail("the prompt", "must have a token, and fit the model's context with the output");
    llama_token *prompt = allocate((size_t)length, sizeof *prompt);
    llama_tokenize(vocab, o.prompt, bytes, prompt, length, true, true);

    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = (uint32_t)(length + o.tokens);
    params.n_threads = params.n_threads_batch = o.threads;
    struct llama_context *context = llama_init_from_model(model, params);
    if (!context)
        fail(o.model, "cannot get a context");

    sampler s = open_sampler(&o, vocab, prompt, length);
    decode(context, prompt, length);
    generate(&o, context, &s);

    llama_sampler_free(s.chain);
    lk_sampler_destroy(s.direct);
    lk_sampler_destroy(o.settings);
    free(prompt);
    llama_free(context);
    llama_model_free(model);
    llama_backend_free();
    return EXIT_SUCCESS;
}
