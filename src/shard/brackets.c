/* Finding the token at which top-p ends, if it is not among those held.
 *
 * A *bracket* is a range of logits. Each process answers with its slice's exact weight above the
 * bracket and in it. If the bracket holds few distinct logits in every slice, they are sent, and
 * give the exact end. Otherwise a histogram is sent, which picks a narrower bracket. It decides no
 * token, so it may round. */
#include "shard/shard.h"

/* The first bracket is this many times the temperature wide. Only a top-p near 1 ends lower. */
#define FIRST_DEPTH 12

#define LEAST_TIES ((size_t)15)
#define MOST_TIES ((size_t)128)
#define BINS_A_TIE 2 /* histogram bins that fit in the bytes of one tie */
#define BINNED UINT32_MAX

/* Ties follow it, or the histogram from its highest bin. */
typedef struct {
    uint64_t total, above, within;
    uint32_t ties; /* or BINNED */
    uint32_t unused;
} bracket_sums;

/* The tokens of one logit. A 16-bit row has thousands of each. */
typedef struct {
    float logit;
    uint32_t count;
} tie;

/* So many that the opening and four answers send under 2% of the bytes of an even float32 slice. */
static size_t ties_allowed(const lk_shard *row)
{
    const size_t budget = row->s->vocab / row->processes * sizeof(float) / 50, fixed = 800;
    const size_t ties = (lk_greatest(budget, fixed) - fixed) / (4 * sizeof(tie));
    return lk_greatest(LEAST_TIES, lk_least(ties, MOST_TIES));
}

void lk_nucleus_begin(lk_shard *row, double p, uint64_t total)
{
    const lk_run *run = &row->step.run;
    const float high = row->sure.logit;
    const float low = lk_max(lk_run_weightless(run), run->last.logit);
    const lk_bracket certain = {low < high ? low : high, high};
    row->nucleus = (lk_nucleus_search){
        .begun = true,
        .share = p * LK_LENIENCY,
        .total = total,
        .certain = certain,
        .tried = {lk_max(lk_to_float(high - FIRST_DEPTH * run->temperature), certain.low), high}};
}

/* ---- Answering ---- */

typedef struct {
    size_t n;
    double high, per_logit;
    double e[BINS_A_TIE * MOST_TIES]; /* the sum of each bin's */
} histogram;

static void begin_histogram(const lk_shard *row, histogram *bins)
{
    const lk_bracket tried = row->nucleus.tried;
    const double width = (double)tried.high - tried.low;
    *bins = (histogram){.n = BINS_A_TIE * ties_allowed(row), .high = tried.high};
    bins->per_logit = width > 0 ? ((double)bins->n - 0x1p-20) / width : 0;
}

/* For a logit in the bracket. */
static inline void add_to_bin(histogram *bins, float logit, double e)
{
    bins->e[(int32_t)((bins->high - logit) * bins->per_logit)] += e;
}

/* The distinct logits of a list, or BINNED if they are more than `most`. */
static uint32_t count_ties(const lk_list *list, size_t most, tie *ties)
{
    enum { SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS };
    uint8_t slots[SLOTS] = {0}; /* places in `ties`, from 1 */
    uint32_t n = 0;
    for (size_t i = 0; i < list->n; i++) {
        const float logit = list->logits[i];
        uint32_t at = (uint32_t)lk_ordinal(logit) * 0x9e3779b1U >> (32 - SLOT_BITS);
        while (slots[at] && ties[slots[at] - 1].logit != logit)
            at = (at + 1) % SLOTS;
        if (!slots[at] && n == most)
            return BINNED;
        if (!slots[at]) {
            ties[n++] = (tie){logit, 0};
            slots[at] = (uint8_t)n;
        }
        ties[slots[at] - 1].count++;
    }
    return n;
}

/* Lists the slice's survivors in a bracket. */
static lk_swept sweep_slice(const lk_shard *row, lk_bracket bracket, lk_run *run, lk_list *listed,
                            lk_scratch *scratch)
{
    *run = lk_slice_run(row, row->question.last, row->question.temperature, scratch);
    lk_search search = lk_take_search(run, scratch);
    const lk_swept sums =
        lk_sweep_row(run, &(lk_walk){.weighed = true}, bracket, true, &search, *scratch);
    *listed = search.nearby;
    return sums;
}

static size_t bracket_size(const lk_shard *row)
{
    return ties_allowed(row) * sizeof(tie);
}

static void write_bracket(lk_shard *row, uint8_t *answer)
{
    if (row->has_no_tokens)
        return;
    lk_scratch scratch = row->step.ws->scratch;
    lk_run run;
    lk_list listed;
    const lk_swept sums = sweep_slice(row, row->nucleus.tried, &run, &listed, &scratch);
    float *e = lk_take(&scratch, listed.n);
    tie ties[MOST_TIES];
    const bracket_sums own = {sums.total, sums.above,
                              lk_weigh(run.kernels, listed.logits, listed.n, &run.scale, e),
                              .ties = count_ties(&listed, ties_allowed(row), ties)};
    memcpy(answer, &own, sizeof own);
    if (own.ties != BINNED) {
        memcpy(answer + sizeof own, ties, own.ties * sizeof *ties);
        return;
    }
    histogram bins;
    begin_histogram(row, &bins);
    for (size_t i = 0; i < listed.n; i++)
        add_to_bin(&bins, listed.logits[i], e[i]);
    for (size_t bin = 0; bin < bins.n; bin++)
        memcpy(answer + sizeof own + bin * sizeof(float), &(float){(float)bins.e[bin]},
               sizeof(float));
}

/* ---- Reading ---- */

static tie tie_of(lk_answers answers, size_t process, size_t index)
{
    tie found;
    memcpy(&found, lk_answer_of(answers, process) + sizeof(bracket_sums) + index * sizeof found,
           sizeof found);
    return found;
}

static uint64_t weight_at(const lk_shard *row, float logit)
{
    return lk_weight_of(&row->step.run.scale, logit);
}

/* Checks a process's ties or bins, and adds them to the histogram. */
static bool add_answer(const lk_shard *row, lk_answers answers, size_t process, histogram *bins)
{
    const bracket_sums sums = LK_ANSWER_OF(bracket_sums, answers, process);
    const lk_bracket tried = row->nucleus.tried;
    if (sums.above > sums.total || sums.within > sums.total - sums.above)
        return false;
    if (sums.ties == BINNED) {
        for (size_t bin = 0; bin < bins->n; bin++) {
            float e;
            memcpy(&e, lk_answer_of(answers, process) + sizeof sums + bin * sizeof e, sizeof e);
            if (!(e >= 0 && e <= FLT_MAX))
                return false;
            bins->e[bin] += e;
        }
        return true;
    }
    uint64_t within = 0;
    size_t left = lk_peer_length(&row->room.peers[process]);
    for (size_t i = 0; i < sums.ties; i++) {
        const tie each = i < ties_allowed(row) ? tie_of(answers, process, i) : (tie){0};
        if (!(each.logit >= tried.low && each.logit <= tried.high) || each.count == 0 ||
            each.count > left)
            return false;
        const uint64_t weight = each.count * weight_at(row, each.logit);
        add_to_bin(bins, each.logit, (double)weight / LK_WEIGHT_ONE);
        within += weight;
        left -= each.count;
    }
    return within == sums.within;
}

/* The bin in which the weight `missing` is made up, and a float more at each end for rounding. */
static lk_bracket crossing_bin(const histogram *bins, lk_bracket tried, uint64_t missing)
{
    double left = (double)missing / LK_WEIGHT_ONE;
    size_t bin = 0;
    while (bin + 1 < bins->n && bins->e[bin] < left)
        left -= bins->e[bin++];
    if (bins->per_logit == 0)
        return tried;
    const float high = lk_above(lk_to_float(bins->high - (double)bin / bins->per_logit));
    const float low = lk_below(lk_to_float(bins->high - (double)(bin + 1) / bins->per_logit));
    return (lk_bracket){lk_max(low, tried.low), high < tried.high ? high : tried.high};
}

/* The nucleus ends with the first `taken` of one process's tokens of one logit. */
static void end_nucleus(lk_shard *row, size_t process, tie last, uint64_t taken, lk_scratch scratch)
{
    lk_rank end = {last.logit, (int32_t)row->room.peers[process].end - 1}, own_end = end;
    if (process == row->process && taken < last.count && !row->has_no_tokens) {
        lk_run run;
        lk_list ties;
        sweep_slice(row, (lk_bracket){last.logit, last.logit}, &run, &ties, &scratch);
        if (taken <= ties.n)
            own_end.id = ties.ids[taken - 1] + (int32_t)row->first_id;
    }
    row->nucleus.end = end;
    row->nucleus.own_end = own_end;
    row->nucleus.found = true;
}

/* Walks down all processes' ties to the crossing, adding up each one's weight in the nucleus. */
static bool cross_ties(lk_shard *row, lk_answers answers, uint64_t missing)
{
    lk_peer *peers = row->room.peers;
    lk_scratch scratch = row->step.ws->scratch;
    lk_list order = lk_take_list(&scratch, row->s->vocab); /* an id names a process and a tie */
    for (size_t process = 0; process < row->processes; process++) {
        const bracket_sums sums = LK_ANSWER_OF(bracket_sums, answers, process);
        peers[process].weight = sums.above;
        for (size_t i = 0; i < sums.ties; i++) {
            order.logits[order.n] = tie_of(answers, process, i).logit;
            order.ids[order.n++] = (int32_t)(process * MOST_TIES + i);
        }
    }
    lk_list_sort_by_rank(&order, scratch);
    for (size_t i = 0; i < order.n; i++) {
        const size_t process = (size_t)order.ids[i] / MOST_TIES;
        const tie each = tie_of(answers, process, (size_t)order.ids[i] % MOST_TIES);
        const uint64_t one = weight_at(row, each.logit);
        const bool crosses = each.count * one >= missing;
        const uint64_t taken = crosses ? (missing - 1) / one + 1 : each.count;
        peers[process].weight += taken * one;
        if (crosses) {
            end_nucleus(row, process, each, taken, row->step.ws->scratch);
            return lk_sums_record(row, row->nucleus.end) != NULL;
        }
        missing -= taken * one;
    }
    return false;
}

static bool read_bracket(lk_shard *row, lk_answers answers)
{
    lk_nucleus_search *search = &row->nucleus;
    const lk_bracket tried = search->tried;
    histogram bins;
    begin_histogram(row, &bins);
    uint64_t above = 0, within = 0;
    bool binned = false;
    for (size_t process = 0; process < row->processes; process++) {
        const bracket_sums theirs = LK_ANSWER_OF(bracket_sums, answers, process);
        if (!add_answer(row, answers, process, &bins))
            return false;
        row->room.peers[process].weight = theirs.total;
        above += theirs.above;
        within += theirs.within;
        binned |= theirs.ties == BINNED;
    }
    const lk_shared_sums *sums = lk_sums_record(row, row->question.last);
    if (!sums)
        return false;

    const uint64_t goal = lk_goal_of(search->share, search->total ? search->total : sums->weight);
    if (goal > sums->weight) { /* a joint top-p that the survivors do not reach */
        search->end = search->own_end = row->question.last;
        search->found = true;
    } else if (goal <= above) {
        /* The crossing is higher. Above the first bracket, the held tokens will settle it. */
        if (tried.high < search->certain.high)
            search->certain.low = lk_above(tried.high);
        search->tried = search->certain;
    } else if (goal > above + within) {
        if (tried.low <= search->certain.low)
            return false;
        search->certain.high = lk_below(tried.low);
        search->tried = search->certain;
    } else if (binned) {
        search->certain = tried;
        search->tried = crossing_bin(&bins, tried, goal - above);
    } else {
        return cross_ties(row, answers, goal - above);
    }
    return true;
}

const lk_question_kind lk_ask_bracket = {sizeof(bracket_sums), bracket_size, write_bracket,
                                         read_bracket};
