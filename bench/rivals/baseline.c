/* What a careful engineer would write in plain C for greedy or top-k sampling: sparse penalties
 * in place, a heap over the raw floats, and the other stages on the heap's few tokens. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_K = 64 };

typedef struct {
    float logit;
    int32_t id;
} candidate;

typedef struct {
    const bench_case *c;
    size_t k;
    float top_p, min_p, temperature, repetition, frequency, presence;
    uint64_t random;
    int32_t token;

    int32_t *text;
    size_t length, window;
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

static void select_sorted(const baseline *b, const float *row, candidate *best)
{
    size_t vocab = b->c->vocab;
    for (size_t i = 0; i < b->k; i++)
        best[i] = (candidate){-INFINITY, -1};
    for (size_t i = 0; (i = next_above(row, i, vocab, best[0].logit)) < vocab; i++)
        if (bench_allowed(&b->c->row, i))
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
    while (kept < b->k && running < b->top_p * total && weights[kept] >= b->min_p)
        running += weights[kept++];
    return kept;
}

static int32_t draw(baseline *b, const candidate *best, size_t kept)
{
    float running[MAX_K], total = 0;
    for (size_t i = 0; i < kept; i++)
        running[i] = total += expf((best[i].logit - best[0].logit) / b->temperature);
    float target = total * (float)(bench_random(&b->random) >> 40) * 0x1p-24f;
    size_t i = 0;
    while (i + 1 < kept && running[i] <= target)
        i++;
    return best[i].id;
}

static lk_status run_baseline(void *state)
{
    baseline *b = state;
    candidate best[MAX_K] = {{0}};
    penalize(b, b->c->floats);
    select_sorted(b, b->c->floats, best);
    b->token = b->k == 1 ? best[0].id : draw(b, best, cut(b, best));
    if (b->window) {
        count_out(b, b->text[b->length - b->window]);
        count_in(b, b->text[b->length++]);
    }
    return LK_OK;
}

static void *open_baseline(const bench_case *c)
{
    baseline *b = bench_alloc(1, sizeof *b);
    *b = (baseline){
        .c = c,
        .k = (size_t)bench_setting(c, LK_TOP_K),
        .top_p = (float)bench_setting(c, LK_TOP_P),
        .min_p = (float)bench_setting(c, LK_MIN_P),
        .temperature = (float)bench_setting(c, LK_TEMPERATURE),
        .repetition = (float)bench_setting(c, LK_REPETITION_PENALTY),
        .frequency = (float)bench_setting(c, LK_FREQUENCY_PENALTY),
        .presence = (float)bench_setting(c, LK_PRESENCE_PENALTY),
        .window = c->workload->history,
        .text = bench_tokens(c, c->workload->history + c->turns),
    };
    if (b->temperature == 0)
        b->k = 1;
    if (b->k < 1 || b->k > MAX_K)
        bench_fail("the baseline needs a top_k from 1 to %d", MAX_K);
    b->counts = bench_alloc(b->window ? c->vocab : 0, sizeof *b->counts);
    b->place = bench_alloc(b->window ? c->vocab : 0, sizeof *b->place);
    b->seen = bench_alloc(b->window, sizeof *b->seen);
    return b;
}

static void prepare_baseline(void *state, size_t turn)
{
    baseline *b = state;
    if (turn != 0)
        return;
    while (b->distinct)
        b->counts[b->seen[--b->distinct]] = 0;
    for (b->length = 0; b->length < b->window; b->length++)
        count_in(b, b->text[b->length]);
}

static bool check_baseline(void *state, size_t turn)
{
    const baseline *b = state;
    return bench_could_draw(b->c, turn, b->token);
}

static void close_baseline(void *state)
{
    baseline *b = state;
    free(b->text);
    free(b->counts);
    free(b->place);
    free(b->seen);
    free(b);
}

static const bench_contestant rival = {"baseline", open_baseline,  prepare_baseline, run_baseline,
                                       NULL,       check_baseline, close_baseline};
BENCH_RIVAL(rival)
