/* Estimates where a crossing lies in a long row, from its leaders and a 1% sample of it. */
#include "select/strategies.h"

/* With m probes, a bracket holds some V / sqrt(m) tokens, and a probe costs about as much as two
 * of those. The sum is least near m = (V / 2)^(2/3): 1,600 for 128,000 tokens. The minimum is
 * shallow, so a fixed share of the row serves all sizes. */
static size_t probe_count(const lk_run *run)
{
    return lk_least(4096, lk_greatest(run->view->count / 96, 512));
}

/* Tokens that each probe stands for. */
static double stride_of(const lk_run *run)
{
    return (double)run->view->count / (double)probe_count(run);
}

/* One token from each stretch of the row, at a hashed offset, in case the row is periodic. Places
 * are in fixed point with 8 bits of fraction. */
lk_probes lk_read_probes(const lk_run *run, float ceiling, lk_scratch *scratch)
{
    const lk_view *view = run->view;
    const uint32_t n = (uint32_t)probe_count(run);
    const uint32_t stride = (uint32_t)(view->count << 8) / n;
    float *logits = lk_take(scratch, n);
    lk_scratch inner = *scratch;
    int32_t *ids = lk_take(&inner, n);
    for (uint32_t i = 0; i < n; i++)
        ids[i] = (int32_t)((i * stride + ((i * i * 0x9e3779b9U) >> 24) * (stride >> 8)) >> 8);
    if (view->live || view->forced)
        for (size_t i = 0; i < n; i++)
            logits[i] = lk_view_at(view, (size_t)ids[i]);
    else
        lk_view_gather(view, ids, n, logits);
    lk_items all = {.values = logits, .tags = ids, .n = n};
    if (lk_run_is_narrowed(run))
        run->kernels->trim(&all, run->first, run->last, logits);
    return (lk_probes){logits,
                       run->kernels->collect(logits, &all, -FLT_MAX, ceiling, logits, NULL)};
}

/* The leaders and then the probes, as one small row that stands for the whole. Each weight is
 * 1 / stride of what it stands for, so a leader's is scaled down and a probe's is its own. */
typedef struct {
    const float *keys, *e;
    size_t n;
    size_t first_probe;
} miniature;

/* Before the miniature's start a bracket is open at the top, and past its end at the bottom. */
static float key_at(const lk_run *run, const miniature *row, double goal, lk_scratch scratch)
{
    if (!(goal >= 1))
        return INFINITY;
    uint64_t whole = (uint64_t)fmin(goal, 0x1p63);
    return lk_max(lk_cross(run->kernels, row->keys, row->e, row->n, whole, scratch).key, -FLT_MAX);
}

/* Summing what lies above a bracket is a pass over the row, which costs about as much as listing
 * a twelfth of it. If fewer tokens reach the bracket, it is quicker to list them all. */
static bool few_reach(const lk_run *run, const miniature *row, float key)
{
    const float *probes = row->keys + row->first_probe;
    return run->kernels->count(probes, row->n - row->first_probe, key) <= probe_count(run) / 12;
}

static lk_bracket bracket_around(const lk_run *run, const miniature *row, double goal,
                                 double margin, lk_scratch scratch)
{
    float low = key_at(run, row, goal + margin + 1, scratch);
    return (lk_bracket){low, few_reach(run, row, low) ? INFINITY
                                                      : key_at(run, row, goal - margin, scratch)};
}

/* The number of probes above a key is nearly Poisson, so its deviation is its square root. */
static lk_bracket bracket_count(const lk_run *run, const lk_walk *walk, const lk_probes *probes,
                                double deviations, lk_scratch scratch)
{
    float *keys = lk_take(&scratch, probes->n);
    miniature row = {lk_walk_keys(run, walk, probes->logits, probes->n, keys), NULL, probes->n, 0};
    double goal = (double)walk->goal / stride_of(run);
    return bracket_around(run, &row, goal, deviations * (sqrt(goal) + 1), scratch);
}

/* A crossing is where (1 - lean) * the weight before it equals lean * the weight after it. Probes
 * are as good as independent, so each adds to the variance of that difference the square of what
 * it adds to the difference. This is the root of their sum, for a crossing at `key`. */
static double deviation_at(const miniature *row, float key, double lean)
{
    /* Scaled up, to keep the squares from the slow subnormals. */
    const float after = (float)(lean * LK_WEIGHT_ONE), before = (float)((1 - lean) * LK_WEIGHT_ONE);
    float lanes[LK_LANES] = {0};
    for (size_t start = row->first_probe; start < row->n; start += LK_LANES) {
        for (size_t i = 0; i < lk_least(LK_LANES, row->n - start); i++) {
            float error = row->e[start + i] * (row->keys[start + i] >= key ? before : after);
            lanes[i] += error * error;
        }
    }
    LK_SUM_LANES(lanes);
    return sqrtf(lanes[0]);
}

static lk_bracket bracket_mass(const lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                               const lk_probes *probes, double deviations, lk_scratch scratch)
{
    const double stride = stride_of(run);
    const size_t first_probe = leaders->list.n, n = first_probe + probes->n;
    float *logits = lk_take(&scratch, n), *e = lk_take(&scratch, n);
    memcpy(logits, leaders->list.logits, first_probe * sizeof *logits);
    memcpy(logits + first_probe, probes->logits, probes->n * sizeof *logits);
    uint64_t probes_mass = lk_weigh(run->kernels, logits, n, &run->scale, e) - leaders->mass;
    for (size_t i = 0; i < first_probe; i++)
        e[i] *= (float)(1 / stride);

    miniature row = {lk_walk_keys(run, walk, logits, n, logits), e, n, first_probe};
    double total = (double)leaders->mass / stride + (double)probes_mass;
    double goal = walk->share * total, lean = walk->share;
    /* The few heavy probes are the least sure. With the true total, the goal can be measured
     * from the light end instead. */
    if (walk->share > 0.5 && run->weighed) {
        goal = fmax(0, total - (1 - walk->share) * (double)run->total / stride);
        lean = 1;
    }
    float key = key_at(run, &row, goal + 1, scratch);
    return bracket_around(run, &row, goal, deviations * deviation_at(&row, key, lean), scratch);
}

lk_bracket lk_guess_bracket(const lk_run *run, const lk_walk *walk, const lk_leaders *leaders,
                            const lk_probes *probes, double deviations, lk_scratch scratch)
{
    return walk->weighed ? bracket_mass(run, walk, leaders, probes, deviations, scratch)
                         : bracket_count(run, walk, probes, deviations, scratch);
}
