/* Rows from a file of NumPy's. A name is FILE.npy, or FILE.npy:LEAST-GREATEST for its rows of which
 * top-p 0.9 keeps that many tokens. FILE.tokens.txt, if there is one, is the text. */
#include "harness.h"

#include <errno.h>
#include <logitkit/kernels.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 256, MOST_HEADER = 4096, MOST_PATH = 4096, MOST_LOGIT = 65504 };

/* The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
static void read_header(FILE *file, const char *path, char header[MOST_HEADER])
{
    unsigned char start[8], length[4] = {0};
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "\x93NUMPY", 6) != 0)
        bench_fail("%s is not a .npy file, such as numpy.save writes", path);
    const bool whole = fread(length, start[6] == 1 ? 2 : 4, 1, file) == 1;
    const size_t size = length[0] + 256 * (size_t)length[1];
    if (!whole || size >= MOST_HEADER || fread(header, 1, size, file) != size)
        bench_fail("%s has a damaged header", path);
    header[size] = '\0';
}

static const char *field(const char *header, const char *key, const char *path)
{
    const char *found = strstr(header, key);
    if (!found)
        bench_fail("%s has a damaged header", path);
    found += strlen(key);
    return found + strspn(found, ": ");
}

static void check_type(const char *header, const char *path)
{
    const char *type = field(header, "'descr'", path);
    const char *kinds = "fiu", *kind = type[0] && type[1] ? strchr(kinds, type[2]) : NULL;
    if (strncmp(type, "'<f4'", 5) == 0)
        return;
    if (kind && *kind && type[1] != '>')
        bench_fail("%s holds %s%ld, not float32: save it with .astype('float32')", path,
                   (const char *[]){"float", "int", "uint"}[kind - kinds],
                   8 * strtol(type + 3, NULL, 10));
    bench_fail("%s holds the type %.*s, not little-endian float32: save it with .astype('<f4')",
               path, (int)strcspn(type, ","), type);
}

/* Gives the number of rows. The last axis is the vocabulary, as in (batch, position, token). */
static size_t read_shape(const char *header, const char *path, size_t *vocab)
{
    const char *shape = field(header, "'shape'", path);
    const int length = (int)strcspn(shape, ")") + 1;
    size_t rows = 1, n = 0;
    char *end;
    *vocab = 1;
    for (const char *next = shape; *next && *next != ')'; next = end, n++) {
        const size_t size = strtoul(next + 1, &end, 10);
        if (end == next + 1)
            break;
        rows *= *vocab;
        *vocab = size;
    }
    if (!n || !rows)
        bench_fail("%s has the shape %.*s, not (rows, vocabulary) with at least one row", path,
                   length, shape);
    if (*vocab < LEAST_VOCAB || *vocab > LK_MAX_VOCAB)
        bench_fail("%s has the shape %.*s, but a row must have from %d to %zu logits", path, length,
                   shape, LEAST_VOCAB, LK_MAX_VOCAB);
    if (n > 1 && *field(header, "'fortran_order'", path) != 'F')
        bench_fail("%s is in Fortran's order: save numpy.ascontiguousarray of it", path);
    return rows;
}

static void check_row(const float *row, size_t vocab, size_t number, const char *path)
{
    float best = -INFINITY;
    for (size_t i = 0; i < vocab; i++) {
        if (isnan(row[i]))
            bench_fail("%s has NaN in row %zu, at token %zu", path, number, i);
        best = fmaxf(best, row[i]);
    }
    if (fabsf(best) > MOST_LOGIT)
        bench_fail("%s: the best logit of row %zu is %g, not within ±%d", path, number, best,
                   MOST_LOGIT);
}

static size_t kept_by_top_p(const float *logits, size_t vocab)
{
    lk_workspace *workspace;
    size_t kept;
    BENCH_MUST(lk_workspace_create(vocab, &workspace));
    BENCH_MUST(lk_top_p(&(lk_row){logits, vocab}, workspace, 0.9, 1, &(int32_t){0}, 1, &kept));
    lk_workspace_destroy(workspace);
    return kept;
}

/* A short text repeats itself. */
static bool read_text(const char *path, bench_rows *rows)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    size_t n = 0;
    for (char word[32], *end; n < BENCH_TEXT && fscanf(file, "%31s", word) == 1;) {
        const unsigned long token = strtoul(word, &end, 10);
        if (*end || token >= rows->vocab)
            bench_fail("%s has '%s', which is no token id below %zu", path, word, rows->vocab);
        rows->text[n++] = (int32_t)token;
    }
    fclose(file);
    if (!n)
        bench_fail("%s has no token ids", path);
    for (size_t i = n; i < BENCH_TEXT; i++)
        rows->text[i] = rows->text[i - n];
    return true;
}

bool npy_rows(const char *name, bench_rows *rows)
{
    char path[MOST_PATH], header[MOST_HEADER];
    snprintf(path, sizeof path, "%s", name);
    size_t least = 0, greatest = SIZE_MAX;
    char *range = strstr(path, ".npy:"), *end;
    if (range) {
        range[4] = '\0';
        least = strtoul(range + 5, &end, 10);
        if (*end++ == '-' && *end)
            greatest = strtoul(end, &end, 10);
        if (!strchr(range + 5, '-') || *end)
            bench_fail("%s: a range is like 10-99 or 1000-", name);
    }
    FILE *file = fopen(path, "rb");
    if (!file)
        bench_fail("cannot read the rows %s: %s. --list shows the synthetic kinds", path,
                   strerror(errno));
    read_header(file, path, header);
    check_type(header, path);
    const size_t saved = read_shape(header, path, &rows->vocab), vocab = rows->vocab;

    /* Of a long file, rows from all its parts. */
    const size_t taken = saved < MOST_ROWS ? saved : MOST_ROWS;
    const off_t start = ftello(file);
    rows->floats = allocate(taken * vocab, sizeof(float));
    for (size_t i = 0; i < taken; i++) {
        const size_t number = i * saved / taken;
        float *row = rows->floats + rows->count * vocab;
        if (fseeko(file, start + (off_t)(number * vocab * sizeof *row), SEEK_SET) != 0 ||
            fread(row, sizeof *row, vocab, file) != vocab)
            bench_fail("%s is cut short: it lacks row %zu of %zu", path, number, saved);
        check_row(row, vocab, number, path);
        const size_t kept = range ? kept_by_top_p(row, vocab) : 0;
        rows->count += kept >= least && kept <= greatest;
    }
    fclose(file);
    if (!rows->count)
        bench_fail("%s: no row is in that range", name);

    char text[MOST_PATH + 16];
    const char *dot = strrchr(path, '.');
    snprintf(text, sizeof text, "%.*s.tokens.txt", dot ? (int)(dot - path) : MOST_PATH, path);
    return read_text(text, rows);
}
