/* Samples from real GPT-2 rows with a few settings, and times the backend in use
 * beside the scalar one. `./dev demo` builds and runs it. */
#define _POSIX_C_SOURCE 200809L

#include <logitkit/logitkit.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { VOCAB = 50257, ROWS = 6, PROMPT_SLOTS = 16, TEXT_BYTES = 1 << 19 };
enum { SEED = 1, SHOWN_DRAWS = 6, TIMED_ROUNDS = 31 };

/* The file that tools/demo_rows.py writes. */
static struct {
    struct {
        int32_t prompt[PROMPT_SLOTS]; /* padded with -1, which a sampler skips */
        float logits[VOCAB];
    } rows[ROWS];
    char texts[TEXT_BYTES];
} gpt2;

static const char *token_text[VOCAB];

typedef struct {
    const char *name;
    size_t count;
    struct {
        lk_param param;
        double value;
    } values[4];
} setting;

static const setting settings[] = {
    {"greedy", 1, {{LK_TEMPERATURE, 0}}},
    {"chat", 4, {{LK_TEMPERATURE, 0.8}, {LK_TOP_K, 40}, {LK_TOP_P, 0.95}, {LK_MIN_P, 0.05}}},
    {"penalties", 3, {{LK_TOP_K, 40}, {LK_REPETITION_PENALTY, 1.1}, {LK_FREQUENCY_PENALTY, 0.5}}},
    {"nucleus", 1, {{LK_TOP_P, 0.9}}},
    {"plain", 1, {{LK_TEMPERATURE, 1}}},
};
enum { SETTINGS = sizeof settings / sizeof settings[0] };

static void must(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "demo: %s\n", lk_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static bool load(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    size_t size = fread(&gpt2, 1, sizeof gpt2 - 1, file); /* the last byte stays 0 */
    fclose(file);

    size_t at = 0;
    for (size_t token = 0; token < VOCAB; token++) {
        if (sizeof gpt2.rows + at >= size)
            return false;
        token_text[token] = gpt2.texts + at;
        at += strlen(token_text[token]) + 1;
    }
    return sizeof gpt2.rows + at == size;
}

static lk_sampler *sampler_for(const setting *chosen, size_t row)
{
    lk_sampler *sampler;
    must(lk_sampler_create(VOCAB, SEED + row, &sampler));
    for (size_t i = 0; i < chosen->count; i++)
        must(lk_sampler_set(sampler, chosen->values[i].param, chosen->values[i].value));
    must(lk_sampler_prompt(sampler, gpt2.rows[row].prompt, PROMPT_SLOTS));
    return sampler;
}

static int32_t draw(lk_sampler *sampler, size_t row, lk_workspace *ws)
{
    lk_row logits = {.logits = gpt2.rows[row].logits, .count = VOCAB};
    int32_t token;
    must(lk_sample(sampler, &logits, ws, &token));
    return token;
}

static void show_machine(void)
{
    printf("CPU features:");
    for (size_t i = 0; lk_cpu_feature(i); i++)
        printf(" %s", lk_cpu_feature(i));
    printf("\nBackend:      %s (this CPU runs", lk_backend());
    for (size_t i = 0; lk_backend_available(i); i++)
        printf(" %s", lk_backend_available(i));
    printf(")\n");
}

/* Nothing is accepted, so each draw is another try at the same position. */
static void show_draws(size_t row, lk_workspace *ws)
{
    printf("\n");
    for (size_t i = 0; i < PROMPT_SLOTS; i++) {
        int32_t token = gpt2.rows[row].prompt[i];
        if (token >= 0 && token < VOCAB)
            printf("%s", token_text[token]);
    }
    printf(" ...\n");
    for (size_t s = 0; s < SETTINGS; s++) {
        lk_sampler *sampler = sampler_for(&settings[s], row);
        printf("  %-10s", settings[s].name);
        for (size_t i = 0; i < SHOWN_DRAWS; i++)
            printf(" \"%s\"", token_text[draw(sampler, row, ws)]);
        printf("\n");
        lk_sampler_destroy(sampler);
    }
}

static double microseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The median over rounds, each of which draws once from every row. */
static double microseconds_per_token(const char *backend, const setting *chosen, lk_workspace *ws)
{
    must(lk_backend_select(backend));
    lk_sampler *samplers[ROWS];
    for (size_t row = 0; row < ROWS; row++)
        samplers[row] = sampler_for(chosen, row);

    double times[TIMED_ROUNDS];
    for (size_t round = 0; round < TIMED_ROUNDS; round++) {
        double start = microseconds_now();
        for (size_t row = 0; row < ROWS; row++)
            draw(samplers[row], row, ws);
        times[round] = (microseconds_now() - start) / ROWS;
    }

    for (size_t row = 0; row < ROWS; row++)
        lk_sampler_destroy(samplers[row]);
    qsort(times, TIMED_ROUNDS, sizeof times[0], ascending);
    return times[TIMED_ROUNDS / 2];
}

static void show_times(lk_workspace *ws)
{
    const char *backend = lk_backend();
    printf("\nMicroseconds per token, from rows of %d logits:\n", VOCAB);
    printf("  %-10s %8s %8s %8s\n", "", backend, "scalar", "ratio");
    for (size_t s = 0; s < SETTINGS; s++) {
        const setting *chosen = &settings[s];
        double own = microseconds_per_token(backend, chosen, ws);
        double scalar = microseconds_per_token("scalar", chosen, ws);
        printf("  %-10s %8.1f %8.1f %7.1fx ", chosen->name, own, scalar, scalar / own);
        for (size_t i = 0; i < chosen->count; i++)
            printf(" %s=%g", lk_param_describe(chosen->values[i].param)->name,
                   chosen->values[i].value);
        printf("\n");
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 || !load(argv[1])) {
        fprintf(stderr, "demo: give the path of an intact examples/data/gpt2.bin\n");
        return EXIT_FAILURE;
    }
    lk_workspace *ws;
    must(lk_workspace_create(VOCAB, &ws));
    show_machine();
    for (size_t row = 0; row < ROWS; row++)
        show_draws(row, ws);
    show_times(ws);
    lk_workspace_destroy(ws);
    return EXIT_SUCCESS;
}
