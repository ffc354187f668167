#include "support/oracle/stages.h"

#include <math.h>

/* Every threshold on a probability is first multiplied by this. */
static const double slack = 1 - 0x1p-20;

bool oracle_stage_is_on(const model *m, lk_stage stage)
{
    const double *param = m->param;
    if (stage == LK_STAGE_TEMPERATURE)
        return param[LK_TEMPERATURE] != 1 || param[LK_DYNATEMP_RANGE] > 0;
    if (stage == STAGE_MIROSTAT || param[LK_MIROSTAT] != 0)
        return stage == STAGE_MIROSTAT && param[LK_MIROSTAT] != 0;
    const bool on[STAGE_COUNT] = {
        [LK_STAGE_TOP_N_SIGMA] = param[LK_TOP_N_SIGMA] > 0,
        [LK_STAGE_TOP_K] = param[LK_TOP_K] > 0,
        [LK_STAGE_TOP_P] = param[LK_TOP_P] != 1,
        [LK_STAGE_MIN_P] = param[LK_MIN_P] > 0,
        [LK_STAGE_TYPICAL] = param[LK_TYPICAL_P] != 1,
        [LK_STAGE_EPSILON] = param[LK_EPSILON_CUTOFF] > 0,
        [LK_STAGE_ETA] = param[LK_ETA_CUTOFF] > 0,
        [LK_STAGE_XTC] = param[LK_XTC_PROBABILITY] > 0,
    };
    return on[stage];
}

static size_t size_of(run survivors)
{
    return survivors.end - survivors.first;
}

static double leaning_entropy(const ranking *r, run in, lean l)
{
    double entropy = run_entropy(r, in);
    return fmax(0, entropy + l.threshold * MOMENT_MARGIN(entropy));
}

double oracle_temperature(const model *m, const ranking *r, run in, lean l)
{
    double temperature = m->param[LK_TEMPERATURE];
    double range = m->param[LK_DYNATEMP_RANGE];
    if (range == 0 || size_of(in) == 1)
        return temperature;
    double low = fmax(0, temperature - range);
    double high = temperature + range;
    double evenness = fmin(1, leaning_entropy(r, in, l) / log((double)size_of(in)));
    return low + (high - low) * pow(evenness, m->param[LK_DYNATEMP_EXPONENT]);
}

static run keep_first(run in, double count)
{
    if (count < (double)size_of(in))
        in.end = in.first + (size_t)fmax(count, 1);
    return in;
}

static run keep_at_least(const model *m, run in, size_t count)
{
    return keep_first(in, fmax((double)count, m->param[LK_MIN_KEEP]));
}

static size_t count_exponents_from(const ranking *r, run in, double least)
{
    size_t count = 0;
    while (count < size_of(in) && run_exponent(r, in, in.first + count) >= least)
        count++;
    return count;
}

/* Logarithms keep a threshold such as 2^-mu from underflowing. */
static size_t count_probs_from(const ranking *r, run in, double log_prob, lean l)
{
    double least = log_prob + log(slack) + log(run_total(r, in));
    return count_exponents_from(r, in, least + l.threshold * MARGIN);
}

static size_t count_top_p(const model *m, const ranking *r, run in, lean l)
{
    run whole = m->param[LK_TOP_P_JOINT] != 0 ? whole_run(r, in.temperature) : in;
    double target = (m->param[LK_TOP_P] * slack + l.threshold * MARGIN) * run_total(r, whole);
    size_t count = 0;
    for (double sum = 0; sum < target && count < size_of(in); count++)
        sum += exp(run_exponent(r, whole, in.first + count));
    return count;
}

static size_t count_min_p(const model *m, const ranking *r, run in, lean l)
{
    /* No sum is involved, so the margin is that of one float32 exponent. */
    double least = log(m->param[LK_MIN_P]) + log(slack);
    return count_exponents_from(r, in, least * (1 + l.threshold * 0x1p-22));
}

static size_t count_top_n_sigma(const model *m, const ranking *r, run in, lean l)
{
    in.temperature = 1;
    double n = (double)size_of(in);
    double sum = 0;
    for (size_t place = in.first; place < in.end; place++)
        sum += run_exponent(r, in, place);
    double squares = 0;
    for (size_t place = in.first; place < in.end; place++) {
        double deviation = run_exponent(r, in, place) - sum / n;
        squares += deviation * deviation;
    }
    double sigma = sqrt(squares / n) * (1 + l.threshold * 1e-9);
    return count_exponents_from(r, in, -m->param[LK_TOP_N_SIGMA] * sigma);
}

static size_t count_eta(const model *m, const ranking *r, run in, lean l)
{
    double log_eta = log(m->param[LK_ETA_CUTOFF]);
    double entropy = leaning_entropy(r, in, (lean){.threshold = -l.threshold});
    return count_probs_from(r, in, fmin(log_eta, log_eta / 2 - entropy), l);
}

static bool splits_a_tie(const ranking *r, size_t place)
{
    return place > 0 && place < r->count && r->at[place - 1].logit == r->at[place].logit;
}

static run with_whole_ties(const ranking *r, run in, size_t count)
{
    run out = keep_first(in, (double)count);
    while (out.end < in.end && splits_a_tie(r, out.end))
        out.end++;
    return out;
}

/* Grows the run outwards from the mean, always by the nearer token. */
static run cut_typical(const model *m, const ranking *r, run in, lean l)
{
    double total = run_total(r, in);
    double mean = log(total) - run_entropy(r, in);
    mean += l.mean * MOMENT_MARGIN(mean);
    double target = (m->param[LK_TYPICAL_P] * slack + l.threshold * MARGIN) * total;
    size_t least = size_of(keep_at_least(m, in, 1));

    /* Distances are in logits, since a tiny T makes different exponents all -inf. */
    run unscaled = {in.first, in.end, 1};
    double centre = mean * in.temperature;
    run out = in;
    out.first = out.end = in.first + count_exponents_from(r, unscaled, centre);
    double sum = 0;
    double reached = -1;
    while (size_of(out) < size_of(in)) {
        /* Only the bottom can still grow, and even a double's distances merge far logits. */
        if (sum >= target && out.first == in.first && size_of(out) < least)
            return with_whole_ties(r, in, least);
        double up =
            out.first > in.first ? run_exponent(r, unscaled, out.first - 1) - centre : INFINITY;
        double down = out.end < in.end ? centre - run_exponent(r, unscaled, out.end) : INFINITY;
        /* In float32, distances this close are one. */
        double blur = l.threshold > 0 ? 0x1p-22 * (reached - centre) : 0;
        if (sum < target || size_of(out) < least)
            reached = fmin(up, down);
        else if (fmin(up, down) > reached + blur)
            break;
        sum += exp(run_exponent(r, in, up <= down ? --out.first : out.end++));
    }
    return out;
}

static run cut_xtc(const model *m, const ranking *r, run in, lean l)
{
    size_t likely = count_probs_from(r, in, log(m->param[LK_XTC_THRESHOLD]), l);
    if (likely > 1 && (double)(size_of(in) - (likely - 1)) >= m->param[LK_MIN_KEEP])
        in.first += likely - 1;
    return in;
}

static double zipf_exponent(const ranking *r, run in)
{
    double products = 0;
    double squares = 0;
    for (size_t i = 1; i < 100 && i < size_of(in); i++) {
        double t = log((double)(i + 1) / (double)i);
        double b = (r->at[in.first + i - 1].logit - r->at[in.first + i].logit) / in.temperature;
        products += t * b;
        squares += t * t;
    }
    return products / squares;
}

static run cut_mirostat_1(const model *m, double mu, const ranking *r, run in, lean l)
{
    if (size_of(in) == 1)
        return in;
    double s = zipf_exponent(r, in);
    if (isinf(s))
        return keep_first(in, 1);
    double log_vocab = log((double)m->vocab);
    double ratio = s == 1 ? 1 / log_vocab : (s - 1) / -expm1((1 - s) * log_vocab);
    double log_power = mu * log(2) + log(ratio) + l.threshold * MARGIN;
    return keep_first(in, floor(exp(log_power / s)));
}

run oracle_cut(const model *m, double mu, const ranking *r, run in, lk_stage stage, lean l)
{
    switch (stage) {
    case LK_STAGE_TOP_N_SIGMA:
        return keep_at_least(m, in, count_top_n_sigma(m, r, in, l));
    case LK_STAGE_TOP_K:
        return keep_first(in, m->param[LK_TOP_K]);
    case LK_STAGE_TOP_P:
        return keep_at_least(m, in, count_top_p(m, r, in, l));
    case LK_STAGE_MIN_P:
        return keep_at_least(m, in, count_min_p(m, r, in, l));
    case LK_STAGE_TYPICAL:
        return cut_typical(m, r, in, l);
    case LK_STAGE_EPSILON:
        return keep_at_least(m, in, count_probs_from(r, in, log(m->param[LK_EPSILON_CUTOFF]), l));
    case LK_STAGE_ETA:
        return keep_at_least(m, in, count_eta(m, r, in, l));
    case LK_STAGE_XTC:
        return cut_xtc(m, r, in, l);
    default:
        if (m->param[LK_MIROSTAT] == 1)
            return cut_mirostat_1(m, mu, r, in, l);
        return keep_at_least(m, in, count_probs_from(r, in, -mu * log(2), l));
    }
}

/* Where the oracle's leanings put one end of the run, compared with the claim. */
typedef struct {
    bool before, at, after;
} sightings;

static void sight(sightings *seen, size_t oracle, size_t claimed)
{
    seen->before |= oracle < claimed;
    seen->at |= oracle == claimed;
    seen->after |= oracle > claimed;
}

static bool is_possible(sightings seen, bool could_end_here)
{
    return seen.at || (seen.before && seen.after && could_end_here);
}

cut_verdict oracle_judge_cut(const model *m, double mu, const ranking *r, run in, lk_stage stage,
                             run claimed)
{
    run exact = oracle_cut(m, mu, r, in, stage, (lean){0, 0});
    if (claimed.first == exact.first && claimed.end == exact.end)
        return CUT_EXACT;
    sightings first = {false};
    sightings end = {false};
    for (int corner = 0; corner < 9; corner++) {
        run leaning = oracle_cut(m, mu, r, in, stage, (lean){corner % 3 - 1, corner / 3 - 1});
        sight(&first, leaning.first, claimed.first);
        sight(&end, leaning.end, claimed.end);
    }
    bool by_count = stage == LK_STAGE_TOP_P || stage == LK_STAGE_XTC ||
                    (stage == STAGE_MIROSTAT && m->param[LK_MIROSTAT] == 1);
    bool possible = is_possible(first, by_count || !splits_a_tie(r, claimed.first)) &&
                    is_possible(end, by_count || !splits_a_tie(r, claimed.end));
    return possible ? CUT_WITHIN_MARGIN : CUT_WRONG;
}
