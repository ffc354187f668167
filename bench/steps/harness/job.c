/* A contestant's job, and the helpers of bench.h. */
#include "harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, TEXT_PERIOD = 8192 };

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("logitkit-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(2);
}

void bench_must(lk_status status, const char *what)
{
    if (status != LK_OK)
        bench_fail("%s: %s", what, lk_status_string(status));
}

/* SplitMix64. */
uint64_t bench_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

/* ---- Memory ---- */

void *allocate(size_t count, size_t size)
{
    size_t bytes = (count * size / CACHE_LINE + 1) * CACHE_LINE;
    void *block = aligned_alloc(CACHE_LINE, bytes);
    if (!block)
        bench_fail("out of memory");
    return memset(block, 0, bytes);
}

void *bench_alloc(bench_job *j, size_t count, size_t size)
{
    if (j->block_count == BENCH_COUNT(j->blocks))
        bench_fail("%s allocates too many blocks", j->code->name);
    return j->blocks[j->block_count++] = allocate(count, size);
}

/* These two allocate in the job's first call, whose time never counts. */
float *bench_values(bench_job *j, size_t count)
{
    j->value_count = count;
    return j->values ? j->values : (j->values = bench_alloc(j, j->vocab, sizeof *j->values));
}

int32_t *bench_ids(bench_job *j, size_t count)
{
    j->id_count = count;
    return j->ids ? j->ids : (j->ids = bench_alloc(j, j->vocab, sizeof *j->ids));
}

/* ---- Settings ---- */

static void apply_word(lk_sampler *sampler, char *word)
{
    char *value = strchr(word, '='), *end;
    if (!value) {
        if (lk_sampler_preset(sampler, word) != LK_OK)
            bench_fail("there is no preset '%s': --list shows them", word);
        return;
    }
    *value++ = '\0';
    lk_param param;
    if (lk_param_find(word, &param) != LK_OK)
        bench_fail("there is no setting '%s': --list shows them", word);
    const double number = strtod(value, &end);
    if (end == value || *end || lk_sampler_set(sampler, param, number) != LK_OK)
        bench_fail("%s must be %s, not '%s'", word, lk_param_describe(param)->range, value);
}

/* Each word is a preset's name or NAME=VALUE. */
void apply_settings(lk_sampler *sampler, const char *settings)
{
    char word[256];
    for (int used; settings && sscanf(settings, "%255s%n", word, &used) == 1; settings += used)
        apply_word(sampler, word);
}

lk_sampler *bench_sampler(const bench_job *j, size_t vocab)
{
    lk_sampler *sampler;
    BENCH_MUST(lk_sampler_create(vocab, 1, &sampler));
    apply_settings(sampler, "llama.cpp");
    apply_settings(sampler, j->workload->settings);
    apply_settings(sampler, j->user_settings);
    return sampler;
}

double bench_setting(const bench_job *j, const char *name)
{
    lk_param param;
    double value;
    bench_must(lk_param_find(name, &param), name);
    BENCH_MUST(lk_sampler_get(j->sampler, param, &value));
    return value;
}

size_t bench_changed_settings(const bench_job *j, const char **names, double *values)
{
    const bool penalised = bench_setting(j, "repetition_penalty") != 1 ||
                           bench_setting(j, "frequency_penalty") != 0 ||
                           bench_setting(j, "presence_penalty") != 0;
    size_t n = 0;
    for (lk_param param = 0; lk_param_describe(param); param++) {
        const lk_param_info *info = lk_param_describe(param);
        /* Presets write these. A job's history is all output, with no prompt. */
        const bool idle = param == LK_REPETITION_COUNTS_PROMPT ||
                          param == LK_FREQUENCY_COUNTS_PROMPT ||
                          (param == LK_PENALTY_WINDOW && !penalised);
        names[n] = info->name;
        values[n] = bench_setting(j, info->name);
        n += !idle && values[n] != info->initial;
    }
    return n;
}

/* ---- Steps ---- */

/* With a history, the text goes on in place of the token drawn. Random tokens would repeat
 * nothing, and leave n-gram blocking and DRY with no work. */
lk_status bench_step(bench_job *j)
{
    const lk_status status = lk_sample(j->sampler, &j->row, j->workspace, &j->token);
    if (status != LK_OK)
        return status;
    return lk_sampler_accept(j->sampler, j->history ? j->text[j->history + j->turn] : j->token);
}

bool bench_is_step(const bench_job *j, const char *known)
{
    const bench_contestant *code = &j->workload->code;
    const char *names[BENCH_MOST_SETTINGS];
    double values[BENCH_MOST_SETTINGS];
    bool is_step = code->call == bench_step && !code->open;
    for (size_t i = known ? bench_changed_settings(j, names, values) : 0; is_step && i--;) {
        char list[512], word[64];
        snprintf(list, sizeof list, " %s ", known);
        snprintf(word, sizeof word, " %s ", names[i]);
        is_step = strstr(list, word);
    }
    return is_step;
}

/* ---- A job's life ---- */

/* A long history repeats itself, but the steps after it read on into text that it has not seen. */
static void write_prose(const bench_job *j, int32_t *text, size_t n)
{
    const size_t unseen = j->history < TEXT_PERIOD ? j->history : TEXT_PERIOD;
    for (size_t i = 0; i < n; i++) {
        const size_t place = i < j->history ? i % TEXT_PERIOD : unseen + i - j->history;
        text[i] = j->rows->text[place % BENCH_TEXT];
    }
}

bool job_open(bench_job *j, bool of_the_library)
{
    const bench_workload *w = j->workload;
    j->name = w->code.name;
    j->history = w->history;
    j->text = bench_alloc(j, j->history + j->turns, sizeof *j->text);
    (w->write_text ? w->write_text : write_prose)(j, j->text, j->history + j->turns);
    j->sampler = bench_sampler(j, j->vocab);
    if (of_the_library) {
        BENCH_MUST(lk_workspace_create(j->vocab, &j->workspace));
        BENCH_MUST(lk_sampler_reserve(j->sampler, j->history + j->turns));
        BENCH_MUST(lk_sampler_accept_n(j->sampler, j->text, j->history));
    }
    return !j->code->open || j->code->open(j);
}

void job_close(bench_job *j)
{
    if (j->code->close && j->state)
        j->code->close(j);
    lk_sampler_destroy(j->sampler);
    lk_workspace_destroy(j->workspace);
    while (j->block_count)
        free(j->blocks[--j->block_count]);
}

/* Fletcher's sums: they see order, and are quick enough to run after every timed call. */
static uint64_t digest(uint64_t so_far, const void *words, size_t count)
{
    uint64_t sum = so_far, sum_of_sums = count;
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)words + i * sizeof word, sizeof word);
        sum_of_sums += sum += word;
    }
    return bench_random(&sum) ^ sum_of_sums;
}

uint64_t job_digest(const bench_job *j)
{
    const uint64_t scalars = digest(digest(0, &j->token, 1), &j->value, 2);
    return digest(digest(scalars, j->values, j->value_count), j->ids, j->id_count);
}
