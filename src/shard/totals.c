/* The questions with answers of a few bytes: sums, the drawn token, and the result. */
#include "shard/shard.h"

#include "select/draw.h"

lk_shared_sums *lk_sums_record(lk_shard *row, lk_rank last)
{
    LK_ASSERT(row->sums_n < 2 * LK_MOST_QUESTIONS);
    lk_shared_sums *sums = &row->sums[row->sums_n++];
    *sums = (lk_shared_sums){.of = row->question};
    sums->of.last = last;
    for (size_t process = 0; process < row->processes; process++) {
        const lk_peer *peer = &row->room.peers[process];
        if (peer->weight > lk_peer_length(peer) * (uint64_t)LK_WEIGHT_ONE)
            return NULL;
        sums->weight += peer->weight;
    }
    return sums->weight >= (uint64_t)LK_WEIGHT_ONE ? sums : NULL; /* the best weighs so much */
}

typedef struct {
    uint64_t weight, count;
} slice_sums;

static void write_sums(lk_shard *row, uint8_t *answer)
{
    if (row->has_no_tokens)
        return;
    const lk_question *asked = &row->question;
    lk_scratch scratch = row->step.ws->scratch;
    lk_run run = lk_slice_run(row, asked->last, asked->temperature, &scratch);
    const slice_sums own = {lk_run_total(&run, scratch),
                            lk_run_rank_of(&run, lk_slice_place(row, asked->counted), scratch)};
    memcpy(answer, &own, sizeof own);
}

static bool read_sums(lk_shard *row, lk_answers answers)
{
    size_t count = 0, greatest_part = 0;
    for (size_t process = 0; process < row->processes; process++) {
        const slice_sums theirs = LK_ANSWER_OF(slice_sums, answers, process);
        if (theirs.count > lk_peer_length(&row->room.peers[process]))
            return false;
        row->room.peers[process].weight = theirs.weight;
        count += (size_t)theirs.count;
        greatest_part = lk_greatest(greatest_part, (size_t)theirs.count);
    }
    lk_shared_sums *sums = lk_sums_record(row, row->question.last);
    if (sums) {
        sums->count = count;
        sums->greatest_part = greatest_part;
    }
    return sums != NULL;
}

const lk_question_kind lk_ask_sums = {sizeof(slice_sums), NULL, write_sums, read_sums};

/* ---- The token ---- */

static void write_token(lk_shard *row, uint8_t *answer)
{
    const lk_question *asked = &row->question;
    if (row->has_no_tokens || asked->process != row->process)
        return;
    lk_scratch scratch = row->step.ws->scratch;
    lk_run run = lk_slice_run(row, asked->last, asked->temperature, &scratch);
    const int32_t id = lk_run_draw_after(&run, asked->number, scratch);
    const lk_rank drawn = {lk_run_at(&run, id), id + (int32_t)row->first_id};
    memcpy(answer, &drawn, sizeof drawn);
}

static bool read_token(lk_shard *row, lk_answers answers)
{
    const lk_question *asked = &row->question;
    row->drawn = LK_ANSWER_OF(lk_rank, answers, asked->process);
    row->feedback.token = -1; /* a sampler that learns holds its survivors, and draws alone */
    row->decided = true;
    return lk_peer_has(&row->room.peers[asked->process], row->drawn.id) &&
           lk_rank_within(row->drawn, (lk_rank){row->step.whole.best, 0}, asked->last);
}

const lk_question_kind lk_ask_token = {sizeof(lk_rank), NULL, write_token, read_token};

/* ---- The result ---- */

typedef struct {
    uint32_t status;
    int32_t token;
    uint64_t outcome; /* the bits of what accepting it would teach */
} step_result;

static void write_result(lk_shard *row, uint8_t *answer)
{
    step_result own = {.status = lk_status_known(row->status) ? row->status : LK_ERR_CALLBACK};
    if (row->status == LK_OK)
        own.token = row->drawn.id;
    if (row->status == LK_OK && row->feedback.token >= 0)
        memcpy(&own.outcome, &row->feedback.outcome, sizeof own.outcome);
    memcpy(answer, &own, sizeof own);
}

static bool read_result(lk_shard *row, lk_answers answers)
{
    const bool has_token = row->status == LK_OK;
    bool alike = true;
    row->must_compare = false;
    row->status = LK_OK;
    for (size_t process = 0; process < row->processes; process++) {
        const step_result theirs = LK_ANSWER_OF(step_result, answers, process);
        if (!lk_status_known(theirs.status))
            return false;
        if (row->status == LK_OK)
            row->status = (lk_status)theirs.status;
        alike &= memcmp(&theirs, answers.first, sizeof theirs) == 0;
    }
    if (row->status == LK_OK && !alike)
        row->status = LK_ERR_DISAGREE;
    return has_token || row->status != LK_OK;
}

const lk_question_kind lk_ask_result = {sizeof(step_result), NULL, write_result, read_result};
