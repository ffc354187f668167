/* What a careful engineer would write in plain C: sparse penalties in place, and for top-k a heap
 * over the raw floats. Without top-k it calls expf on every logit, and for top-p sorts only the
 * tokens that are heavy enough to be in the nucleus. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_K = 64 };

typedef struct {
    float logit;
    int32_t id;
} candidate;

typedef struct {
    size_t k;
    float top_p, min_p, temperature, repetition, frequency, presence;
    uint64_t random;
    candidate *candidates;
    float *weights;

    size_t window;
    uint32_t *counts, *place; /* by token; its place in `seen` */
    int32_t *seen;
    size_t distinct;
} baseline;

static void count_in(baseline *b, int32_t token)
{
    if (!b->counts[token]++) {
        b->place[token] = (uint32_t)b->distinct;
        b->seen[b->distinct++] = token;
    }
}

static void count_out(baseline *b, int32_t token)
{
    if (!--b->counts[token]) {
        int32_t moved = b->seen[--b->distinct];
        b->seen[b->place[token]] = moved;
        b->place[moved] = b->place[token];
    }
}

static void penalize(const baseline *b, float *row)
{
    for (size_t i = 0; i < b->distinct; i++) {
        int32_t token = b->seen[i];
        float logit = row[token] > 0 ? row[token] / b->repetition : row[token] * b->repetition;
        row[token] = logit - ((float)b->counts[token] * b->frequency + b->presence);
    }
}

/* Puts `added` in place of the least candidate, at the top of the heap. */
static void replace_least(candidate *heap, size_t size, candidate added)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && heap[child + 1].logit < heap[child].logit;
        if (heap[child].logit >= added.logit)
            break;
        heap[at] = heap[child];
    }
    heap[at] = added;
}

/* Nearly all the time goes here. */
static size_t next_above(const float *row, size_t from, size_t end, float least)
{
    while (from + 4 <= end && !(row[from] > least || row[from + 1] > least ||
                                row[from + 2] > least || row[from + 3] > least))
        from += 4;
    while (from < end && !(row[from] > least))
        from++;
    return from;
}

static void select_sorted(const bench_job *j, const baseline *b, candidate *best)
{
    const float *row = j->floats;
    const size_t vocab = j->vocab;
    for (size_t i = 0; i < b->k; i++)
        best[i] = (candidate){-INFINITY, -1};
    for (size_t i = 0; (i = next_above(row, i, vocab, best[0].logit)) < vocab; i++)
        if (bench_allowed(&j->row, i))
            replace_least(best, b->k, (candidate){row[i], (int32_t)i});
    for (size_t size = b->k; size-- > 1;) {
        candidate last = best[size];
        best[size] = best[0];
        replace_least(best, size, last);
    }
}

static size_t cut(const baseline *b, const candidate *best)
{
    float weights[MAX_K], total = 0, running = 0;
    for (size_t i = 0; i < b->k; i++)
        total += weights[i] = expf(best[i].logit - best[0].logit);
    size_t kept = 0;
    while (kept < b->k && (!kept || (running < b->top_p * total && weights[kept] >= b->min_p)))
        running += weights[kept++];
    return kept;
}

/* The place that a draw falls on. */
static size_t draw(baseline *b, const float *weights, size_t n, float total)
{
    float left = total * (float)(bench_random(&b->random) >> 40) * 0x1p-24f;
    size_t i = 0;
    while (i + 1 < n && (left -= weights[i]) >= 0)
        i++;
    while (i && !weights[i]) /* rounding may leave a draw past the last weight */
        i--;
    return i;
}

static int32_t by_heap(const bench_job *j, baseline *b)
{
    candidate best[MAX_K] = {{0}};
    select_sorted(j, b, best);
    if (b->k == 1)
        return best[0].id;
    const size_t kept = cut(b, best);
    float total = 0;
    for (size_t i = 0; i < kept; i++)
        total += b->weights[i] = expf((best[i].logit - best[0].logit) / b->temperature);
    return best[draw(b, b->weights, kept, total)].id;
}

static int better_first(const void *left, const void *right)
{
    const float a = ((const candidate *)left)->logit, b = ((const candidate *)right)->logit;
    return (a < b) - (a > b);
}

static int32_t by_weights(const bench_job *j, baseline *b)
{
    const float *row = j->floats, scale = 1 / b->temperature;
    float best = -INFINITY;
    double total = 0;
    for (size_t i = 0; i < j->vocab; i++)
        best = row[i] > best ? row[i] : best;
    for (size_t i = 0; i < j->vocab; i++)
        total += b->weights[i] = expf((row[i] - best) * scale);
    if (b->top_p == 1)
        return (int32_t)draw(b, b->weights, j->vocab, (float)total);

    const float least = (float)total * (1 - b->top_p) / (float)j->vocab;
    size_t n = 0, kept = 0;
    for (size_t i = 0; i < j->vocab; i++)
        if (b->weights[i] >= least) /* a weight ranks as its logit does */
            b->candidates[n++] = (candidate){b->weights[i], (int32_t)i};
    qsort(b->candidates, n, sizeof *b->candidates, better_first);
    double sum = 0;
    for (; kept < n && (!kept || sum < b->top_p * total); kept++)
        sum += b->weights[kept] = b->candidates[kept].logit;
    return b->candidates[draw(b, b->weights, kept, (float)sum)].id;
}

static void accept(const bench_job *j, baseline *b, size_t place)
{
    count_in(b, j->text[place]);
    if (place >= b->window)
        count_out(b, j->text[place - b->window]);
}

static lk_status call_baseline(bench_job *j)
{
    baseline *b = j->state;
    penalize(b, j->floats);
    j->token = b->k ? by_heap(j, b) : by_weights(j, b);
    if (b->window)
        accept(j, b, j->history + j->turn);
    return LK_OK;
}

static bool open_baseline(bench_job *j)
{
    baseline *b = j->state = bench_alloc(j, 1, sizeof *b);
    *b = (baseline){
        .k = bench_setting(j, "temperature") == 0 ? 1 : (size_t)bench_setting(j, "top_k"),
        .top_p = (float)bench_setting(j, "top_p"),
        .min_p = (float)bench_setting(j, "min_p"),
        .temperature = (float)bench_setting(j, "temperature"),
        .repetition = (float)bench_setting(j, "repetition_penalty"),
        .frequency = (float)bench_setting(j, "frequency_penalty"),
        .presence = (float)bench_setting(j, "presence_penalty"),
    };
    const double window = bench_setting(j, "penalty_window");
    if (b->repetition != 1 || b->frequency != 0 || b->presence != 0)
        b->window = window < 0 ? j->history + j->turns : (size_t)window;
    b->weights = bench_alloc(j, b->k ? MAX_K : j->vocab, sizeof *b->weights);
    b->candidates = bench_alloc(j, b->k ? 0 : j->vocab, sizeof *b->candidates);
    b->counts = bench_alloc(j, b->window ? j->vocab : 0, sizeof *b->counts);
    b->place = bench_alloc(j, b->window ? j->vocab : 0, sizeof *b->place);
    b->seen = bench_alloc(j, b->window ? j->vocab : 0, sizeof *b->seen);
    return bench_is_step(j, "top_k top_p min_p temperature repetition_penalty frequency_penalty "
                            "presence_penalty penalty_window") &&
           (b->k ? b->k <= MAX_K : b->min_p == 0 && !j->row.allowed);
}

static void prepare_baseline(bench_job *j)
{
    baseline *b = j->state;
    if (j->turn != 0 || !b->window)
        return;
    while (b->distinct)
        b->counts[b->seen[--b->distinct]] = 0;
    for (size_t place = 0; place < j->history; place++)
        accept(j, b, place);
}

static const bench_contestant rival = {"plain C",        call_baseline,     open_baseline,
                                       prepare_baseline, bench_check_token, .peer = true};
BENCH_RIVAL(rival)
