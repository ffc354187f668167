/* The questions that gather each slice's best tokens: the opening, and later ones for more. */
#include "shard/shard.h"

#include "base/hash.h"

/* The start of an answer. n logits follow it, and then their ids, ascending. */
typedef struct {
    uint16_t scanned, forced;
    uint32_t n;
    float drawn; /* the drawn token's raw logit, from the process that has it */
} best_offer;

#define BYTES_A_TOKEN (sizeof(float) + sizeof(int32_t))

bool lk_best_fit(const lk_shard *row, size_t n)
{
    const size_t vocab = row->s->vocab;
    return n <= lk_listed_limit(vocab) &&
           sizeof(best_offer) + n * BYTES_A_TOKEN <= lk_answer_limit(vocab, row->processes);
}

static size_t best_size(const lk_shard *row)
{
    return (size_t)row->question.number * BYTES_A_TOKEN;
}

static void write_best(lk_shard *row, uint8_t *answer)
{
    best_offer offer = {.scanned = row->scanned == LK_ERR_NAN ? LK_ERR_NAN : LK_ERR_EMPTY,
                        .drawn = -INFINITY};
    if (!row->has_no_tokens) {
        lk_scratch scratch = row->step.ws->scratch;
        lk_run run =
            lk_run_of_view(&row->view, (lk_run_room){.list = lk_take_list(&scratch, LK_SHORT_ROW)});
        lk_run_list_if_short(&run, scratch);
        const lk_list best = lk_run_top(&run, (size_t)row->question.number, &scratch);
        for (size_t i = 0; i < best.n; i++)
            best.ids[i] += (int32_t)row->first_id;
        memcpy(answer + sizeof offer, best.logits, best.n * sizeof(float));
        memcpy(answer + sizeof offer + best.n * sizeof(float), best.ids, best.n * sizeof(int32_t));
        offer = (best_offer){LK_OK, row->view.forced, (uint32_t)best.n, -INFINITY};
        if (row->is_raw && lk_peer_has(&row->room.peers[row->process], row->drawn.id))
            offer.drawn = lk_view_at(&row->view, (size_t)row->drawn.id - row->first_id);
    }
    memcpy(answer, &offer, sizeof offer);
}

/* A NaN in any slice fails the row. A +inf in any slice bans all slices that have none. */
static bool combine_scans(lk_shard *row, lk_answers answers)
{
    row->row_status = LK_ERR_EMPTY;
    row->forced = false;
    for (size_t process = 0; process < row->processes; process++) {
        const best_offer offer = LK_ANSWER_OF(best_offer, answers, process);
        const bool failed = offer.scanned == LK_ERR_NAN || offer.scanned == LK_ERR_EMPTY;
        if (failed ? offer.n || offer.forced : offer.scanned != LK_OK || !offer.n)
            return false;
        if (offer.n > row->question.number || offer.n > lk_peer_length(&row->room.peers[process]) ||
            offer.forced > 1 || !(offer.drawn < INFINITY))
            return false;
        if (row->row_status != LK_ERR_NAN && offer.scanned != LK_ERR_EMPTY)
            row->row_status = (lk_status)offer.scanned;
        row->forced |= offer.forced != 0;
    }
    row->has_no_tokens |= row->forced && !row->view.forced;
    return true;
}

/* Appends a process's tokens, and finds the lowest ranked of them. False if one is impossible. */
static bool take_offer(const lk_peer *peer, const uint8_t *answer, size_t n, lk_list *list,
                       lk_rank *last)
{
    float *logits = memcpy(list->logits + list->n, answer + sizeof(best_offer), n * sizeof(float));
    int32_t *ids = memcpy(list->ids + list->n, answer + sizeof(best_offer) + n * sizeof(float),
                          n * sizeof(int32_t));
    *last = LK_RANK_TOP;
    for (size_t i = 0; i < n; i++) {
        if (!isfinite(logits[i]) || !lk_peer_has(peer, ids[i]) || (i && ids[i] <= ids[i - 1]))
            return false;
        if (logits[i] <= last->logit)
            *last = (lk_rank){logits[i], ids[i]};
    }
    list->n += n;
    return true;
}

/* Keeps the tokens down to `sure`, or as many of them as fit the step's list. */
static void hold_offered(lk_shard *row, lk_list *offered, lk_scratch scratch)
{
    const lk_run counter = {.kernels = row->step.row.kernels};
    const lk_walk walk = {.goal = lk_listed_limit(row->s->vocab)};
    if (offered->n > walk.goal) {
        const lk_crossing crossing = lk_cross_list(&counter, &walk, offered, walk.goal, scratch);
        const lk_rank last = lk_crossing_token(&counter, &walk, offered, crossing, scratch);
        row->sure = lk_rank_earlier(last, row->sure);
    }
    row->held = row->step.ws->listed;
    lk_list_between(counter.kernels, offered, LK_RANK_TOP, row->sure, &row->held, scratch);
}

static bool read_best(lk_shard *row, lk_answers answers)
{
    if (!combine_scans(row, answers))
        return false;
    const size_t asked = (size_t)row->question.number;
    lk_scratch scratch = row->step.ws->scratch;
    lk_list offered = lk_take_list(&scratch, row->s->vocab);
    row->sure = LK_RANK_BOTTOM;
    for (size_t process = 0; process < row->processes; process++) {
        const lk_peer *peer = &row->room.peers[process];
        const best_offer offer = LK_ANSWER_OF(best_offer, answers, process);
        const bool counts = offer.n && (offer.forced != 0) == row->forced;
        if (row->is_raw && lk_peer_has(peer, row->drawn.id))
            row->drawn.logit = counts ? offer.drawn : -INFINITY;
        if (!counts)
            continue;
        lk_rank last;
        if (!take_offer(peer, lk_answer_of(answers, process), offer.n, &offered, &last))
            return false;
        /* A process that filled its offer may have more tokens just behind its last. */
        if (offer.n == asked && offer.n < lk_peer_length(peer))
            row->sure = lk_rank_earlier(last, row->sure);
    }
    hold_offered(row, &offered, scratch);
    return true;
}

const lk_question_kind lk_ask_best = {sizeof(best_offer), best_size, write_best, read_best};

/* ---- The opening. Its size is fixed, as the processes may still differ in anything. ---- */

/* An offer follows it. */
typedef struct {
    uint64_t digest;
    uint32_t start;
    uint32_t length;
    uint32_t status, dtype;
} opening;

/* A hash of all that decides the questions and the result, except the logits. */
static uint64_t digest_call(const lk_shard *row)
{
    const lk_sampler *s = row->s;
    const lk_logprobs *logprobs = row->logprobs;
    uint64_t digest = lk_mix(lk_sampler_digest(row->s) + row->accept);
    if (logprobs)
        digest = lk_mix(lk_mix(digest + 1 + logprobs->mode) + lk_least(logprobs->top_n, s->vocab));
    const size_t words = lk_least(row->slice.allowed_words, lk_words(s->vocab));
    if (row->slice.allowed)
        digest = lk_hash_any_size(row->slice.allowed, words * sizeof(uint32_t), digest + words);
    const float *bias = s->state.dense_bias;
    return bias ? lk_hash_any_size(bias, s->vocab * sizeof *bias, digest) : digest;
}

static void write_opening(lk_shard *row, uint8_t *answer)
{
    opening own = {.status = row->status};
    if (row->status == LK_OK) {
        own = (opening){digest_call(row), (uint32_t)row->start, (uint32_t)row->slice.count, LK_OK,
                        row->slice.dtype};
        write_best(row, answer + sizeof own);
    }
    memcpy(answer, &own, sizeof own);
}

/* Whether the processes made the same call, with slices that make up one row. */
static bool openings_agree(lk_shard *row, lk_answers answers)
{
    uint64_t covered = 0;
    for (size_t process = 0; process < row->processes; process++) {
        const opening theirs = LK_ANSWER_OF(opening, answers, process);
        if (theirs.digest != LK_ANSWER_OF(opening, answers, 0).digest ||
            theirs.start != (theirs.length ? covered : 0))
            return false;
        covered += theirs.length;
        row->room.peers[process] = (lk_peer){theirs.start, (size_t)theirs.start + theirs.length,
                                             .dtype = (lk_dtype)theirs.dtype};
    }
    return covered == row->s->vocab;
}

static bool read_opening(lk_shard *row, lk_answers answers)
{
    const bool is_ready = row->status == LK_OK;
    row->status = LK_OK;
    for (size_t process = 0; process < row->processes; process++) {
        const opening theirs = LK_ANSWER_OF(opening, answers, process);
        if (!lk_status_known(theirs.status) || theirs.dtype > LK_BF16)
            return false;
        if (row->status == LK_OK)
            row->status = (lk_status)theirs.status;
    }
    if (row->status == LK_OK && !is_ready) /* our own answer came back changed */
        return false;
    if (row->status == LK_OK && !openings_agree(row, answers))
        row->status = LK_ERR_DISAGREE;
    row->decided = row->status != LK_OK;
    if (row->decided)
        return true;
    const lk_peer *own = &row->room.peers[row->process];
    return own->start == row->start && lk_peer_length(own) == row->slice.count &&
           own->dtype == row->slice.dtype &&
           read_best(row, (lk_answers){answers.first + sizeof(opening), answers.stride});
}

const lk_question_kind lk_ask_opening = {sizeof(opening) + sizeof(best_offer) +
                                             LK_OPENING_TOKENS * BYTES_A_TOKEN,
                                         NULL, write_opening, read_opening};
