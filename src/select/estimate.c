#include "select/estimate.h"

#define HEAD_BLOCKS ((size_t)85)

/* Every group's maximum is a token of its own, so k tokens reach the k-th greatest. A group takes
 * blocks from all over the row, because tokenizers crowd the likely tokens into the low ids. */
float lk_floor_by_maxima(const lk_run *run, size_t k)
{
    lk_workspace *ws = run->ws;
    size_t n = lk_div_up(run->view->count, LK_BLOCK);
    size_t groups = lk_div_up(3 * k, LK_SLACK) * LK_SLACK;
    const float *maxima = ws->maxima;
    if (groups < n) {
        run->kernels->fold(maxima, n, groups, ws->keys);
        maxima = ws->keys;
        n = groups;
    }
    return lk_max(lk_cross(run, maxima, NULL, n, k).key, -FLT_MAX);
}

lk_head lk_find_head(const lk_run *run)
{
    size_t blocks = lk_div_up(run->view->count, LK_BLOCK);
    lk_head head = {.floor = lk_floor_by_maxima(run, lk_least(HEAD_BLOCKS, blocks / 4))};
    head.blocks = lk_run_blocks(run, lk_above(head.floor));
    head.list = lk_run_gather_in(run, &head.blocks, lk_above(head.floor), SIZE_MAX);
    head.mass = lk_weigh(run->kernels, head.list.logits, head.list.n, &run->scale, run->ws->e);
    return head;
}

/* A sample costs in proportion to its size, and narrows a bracket by the square root of it. */
static size_t sample_size(const lk_run *run)
{
    return lk_least(LK_SAMPLES, lk_greatest(run->view->count / 96, 512));
}

/* One token from each stretch of the row, at a scattered place so that no period is matched. */
static size_t draw_sample(const lk_run *run, float ceiling, float *logits)
{
    const lk_view *view = run->view;
    const uint32_t n = (uint32_t)sample_size(run);
    const uint32_t stride = (uint32_t)(view->count << 8) / n;
    int32_t *ids = (void *)run->ws->e;
    for (uint32_t i = 0; i < n; i++)
        ids[i] = (int32_t)((i * stride + ((i * i * 0x9e3779b9U) >> 24) * (stride >> 8)) >> 8);
    lk_view_gather(view, ids, n, logits);
    if (view->live || view->forced)
        for (size_t i = 0; i < n; i++)
            logits[i] = lk_view_at(view, (size_t)ids[i]);
    lk_items sample = {.values = logits, .tags = ids, .n = n};
    if (lk_run_is_narrowed(run))
        run->kernels->trim(&sample, run->first, run->last, logits);
    return run->kernels->collect(logits, &sample, -FLT_MAX, ceiling, logits, NULL);
}

double lk_sample_tail(const lk_run *run, lk_head *head)
{
    if (head->stride == 0) {
        float *logits = head->list.logits + head->list.n;
        head->stride = (double)run->view->count / (double)sample_size(run);
        head->samples = draw_sample(run, head->floor, logits);
        head->sample_mass = lk_weigh(run->kernels, logits, head->samples, &run->scale, run->ws->e);
    }
    return (double)head->sample_mass * head->stride;
}

/* The head and the sample as one small row that stands for the whole, at 1 / stride of its size. */
typedef struct {
    const float *keys, *e;
    size_t n;
    size_t first_sample;
} model;

/* Before the model's start a bracket is open at the top, and past its end at the bottom. */
static float key_at(const lk_run *run, const model *row, double goal)
{
    if (goal < 1)
        return INFINITY;
    return lk_max(lk_cross(run, row->keys, row->e, row->n, (uint64_t)goal).key, -FLT_MAX);
}

/* If few tokens reach a key, listing them all is quicker than summing them. */
static bool few_reach(const lk_run *run, const model *row, float key)
{
    const float *sample = row->keys + row->first_sample;
    return run->kernels->count(sample, row->n - row->first_sample, key) <= sample_size(run) / 12;
}

static lk_bracket bracket_around(const lk_run *run, const model *row, double goal, double margin)
{
    float low = key_at(run, row, goal + margin + 1);
    return (lk_bracket){low, few_reach(run, row, low) ? INFINITY : key_at(run, row, goal - margin)};
}

static lk_bracket bracket_count(const lk_run *run, const lk_walk *walk, double deviations)
{
    float *logits = run->ws->candidates.logits;
    size_t n = draw_sample(run, FLT_MAX, logits);
    model row = {lk_walk_keys(run, walk, logits, n, logits), NULL, n, 0};
    double goal = (double)walk->goal * (double)sample_size(run) / (double)run->view->count;
    return bracket_around(run, &row, goal, deviations * (sqrt(goal) + 1));
}

/* The error of a goal that takes `lean` of the weight after the key, and the rest of that before
 * it. Each sampled weight adds its square to the variance of its side. */
static double deviation_at(const model *row, float key, double lean)
{
    /* Scaled up, to keep the squares from the slow subnormals. */
    const float after = (float)(lean * LK_WEIGHT_ONE), before = (float)((1 - lean) * LK_WEIGHT_ONE);
    float lanes[LK_LANES] = {0};
    for (size_t start = row->first_sample; start < row->n; start += LK_LANES) {
        for (size_t i = 0; i < lk_least(LK_LANES, row->n - start); i++) {
            float error = row->e[start + i] * (row->keys[start + i] >= key ? before : after);
            lanes[i] += error * error;
        }
    }
    LK_SUM_LANES(lanes);
    return sqrtf(lanes[0]);
}

static lk_bracket bracket_mass(const lk_run *run, const lk_walk *walk, lk_head *head,
                               double deviations)
{
    lk_sample_tail(run, head);
    float *logits = head->list.logits;
    float *e = (float *)(void *)head->list.ids;
    size_t n = head->list.n + head->samples;
    lk_weigh(run->kernels, logits, n, &run->scale, e);
    for (size_t i = 0; i < head->list.n; i++)
        e[i] *= (float)(1 / head->stride);

    model row = {lk_walk_keys(run, walk, logits, n, logits), e, n, head->list.n};
    double total = (double)head->mass / head->stride + (double)head->sample_mass;
    double goal = walk->share * total, lean = walk->share;
    /* The few heavy samples are the least sure. With the true total, the goal can be measured
     * from the light end instead. */
    if (walk->share > 0.5 && run->total) {
        goal = fmax(0, total - (1 - walk->share) * (double)run->total / head->stride);
        lean = 1;
    }
    float key = key_at(run, &row, goal + 1);
    return bracket_around(run, &row, goal, deviations * deviation_at(&row, key, lean));
}

lk_bracket lk_guess_bracket(const lk_run *run, const lk_walk *walk, lk_head *head,
                            double deviations)
{
    return walk->weighed ? bracket_mass(run, walk, head, deviations)
                         : bracket_count(run, walk, deviations);
}
