/* Real rows, as tools/real_rows.py saves them. A name is MODEL, or MODEL:LEAST-GREATEST for the
 * rows whose nucleus is in that range. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ROWS = 16, MAX_NUMBERS = 1 << 14, MAX_PATH = 4096 };

static FILE *open_or_fail(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        bench_fail("cannot read %s", path);
    return file;
}

int32_t *read_numbers(const char *path, size_t *count)
{
    FILE *file = open_or_fail(path);
    int32_t *numbers = bench_alloc(MAX_NUMBERS, sizeof *numbers);
    char word[16];
    for (*count = 0; *count < MAX_NUMBERS && fscanf(file, "%15s", word) == 1; ++*count)
        numbers[*count] = (int32_t)strtol(word, NULL, 10);
    fclose(file);
    if (!*count)
        bench_fail("%s is empty", path);
    return numbers;
}

/* Leaves the file at its first row. The header of a .npy file ends with a newline. */
static FILE *open_matrix(const char *path, size_t count, size_t vocab)
{
    enum { PREAMBLE = 10 };
    char header[256], expected[96];
    snprintf(expected, sizeof expected, "'<f4', 'fortran_order': False, 'shape': (%zu, %zu)", count,
             vocab);
    FILE *file = open_or_fail(path);
    if (fseek(file, PREAMBLE, SEEK_SET) || !fgets(header, sizeof header, file) ||
        !strstr(header, expected))
        bench_fail("%s does not hold %zu float32 rows of %zu logits", path, count, vocab);
    return file;
}

void real_rows(const char *name, const char *folder, bench_rows *rows)
{
    int model_length = (int)strcspn(name, ":");
    long least = 1, greatest = (long)rows->vocab;
    if (name[model_length]) {
        char *dash;
        least = strtol(name + model_length + 1, &dash, 10);
        greatest = *dash && dash[1] ? strtol(dash + 1, NULL, 10) : greatest;
    }

    char path[MAX_PATH];
    size_t saved;
    snprintf(path, sizeof path, "%s/%.*s.nucleus.txt", folder, model_length, name);
    int32_t *nuclei = read_numbers(path, &saved);
    snprintf(path, sizeof path, "%s/%.*s.tokens.txt", folder, model_length, name);
    rows->text = read_numbers(path, &rows->text_length);
    snprintf(path, sizeof path, "%s/%.*s.npy", folder, model_length, name);
    FILE *file = open_matrix(path, saved, rows->vocab);

    rows->floats = bench_alloc(saved * rows->vocab, sizeof(float));
    for (size_t r = 0; r < saved; r++) {
        float *row = rows->floats + rows->count * rows->vocab;
        if (fread(row, sizeof *row, rows->vocab, file) != rows->vocab)
            bench_fail("%s is cut short", path);
        rows->count += nuclei[r] >= least && nuclei[r] <= greatest;
    }
    fclose(file);
    free(nuclei);
    if (rows->count < LEAST_ROWS)
        bench_fail("%s has %zu rows, and a case needs %d", name, rows->count, LEAST_ROWS);
}
