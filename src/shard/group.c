/* The group, and a call's rounds. A round is one all-gather, in which each process sends a header
 * and its answer for every row that has a question. All ask alike, so no size is ever sent. */
#include "shard/shard.h"

#include "base/distinct.h"
#include "base/hash.h"
#include "base/sized.h"

#include <stdlib.h>

#define ROUND_MAGIC 0x6c6b7368U /* also detects a peer of the other byte order */

/* Raise it when an answer or the choice of questions changes. Releases can detect each other only
 * while the header and the first round's size stay as they are. */
#define ROUNDS_VERSION 2

typedef struct {
    uint32_t magic;
    uint32_t digest; /* of the release, the float modes, the call's shape and the questions */
    uint16_t process, round;
    uint32_t status; /* of the call, before its first round */
} round_header;

struct lk_group {
    size_t process, processes;
    bool (*all_gather)(void *context, const void *mine, void *all, size_t size);
    void *context;

    lk_shard *rows;
    size_t capacity;
    uint8_t *bytes; /* our message, then everybody's; always enough for a first round */
    size_t message_limit;
};

/* The first round has a fixed size, so that it works even if the processes disagree on the number
 * of rows, or one has failed. It fits one row's opening; several rows open in a second round. */
static size_t first_round_size(void)
{
    return sizeof(round_header) + lk_ask_opening.size;
}

/* ---- Memory ---- */

static lk_status reserve_messages(lk_group *group, uint64_t size)
{
    if (size <= group->message_limit)
        return LK_OK;
    uint8_t *bytes = size <= SIZE_MAX / (group->processes + 1)
                         ? malloc((size_t)size * (group->processes + 1))
                         : NULL;
    if (!bytes)
        return LK_ERR_MEMORY;
    free(group->bytes);
    group->bytes = bytes;
    group->message_limit = (size_t)size;
    return LK_OK;
}

static void free_shard_room(lk_shard_room *room)
{
    lk_workspace_destroy(room->ws);
    free(room->logits);
    free(room->peers);
}

static lk_status reserve_shard_room(lk_shard_room *room, size_t vocab, size_t processes)
{
    if (vocab <= room->vocab)
        return LK_OK;
    lk_shard_room larger = {.vocab = vocab};
    larger.logits = calloc(vocab, sizeof *larger.logits);
    larger.peers = calloc(processes, sizeof *larger.peers);
    if (!larger.logits || !larger.peers || lk_workspace_create(vocab, &larger.ws) != LK_OK) {
        free_shard_room(&larger);
        return LK_ERR_MEMORY;
    }
    free_shard_room(room);
    *room = larger;
    return LK_OK;
}

/* Reserves all that a call can need, since a later failure could not be told to the others. Most of
 * it is touched only if a row is gathered. */
static lk_status reserve_call(lk_group *group, const lk_shards *shards)
{
    if (shards->rows > group->capacity) {
        lk_shard *rows = calloc(shards->rows, sizeof *rows);
        if (!rows)
            return LK_ERR_MEMORY;
        for (size_t i = 0; i < group->capacity; i++)
            rows[i].room = group->rows[i].room;
        free(group->rows);
        group->rows = rows;
        group->capacity = shards->rows;
    }
    uint64_t size = sizeof(round_header);
    for (size_t i = 0; i < shards->rows; i++) {
        const size_t vocab = lk_sampler_vocab(shards->samplers[i]);
        if (reserve_shard_room(&group->rows[i].room, vocab, group->processes) != LK_OK)
            return LK_ERR_MEMORY;
        size += lk_answer_limit(vocab, group->processes);
    }
    return reserve_messages(group, size);
}

lk_status lk_group_create(size_t rank, size_t ranks,
                          bool (*all_gather)(void *context, const void *mine, void *all,
                                             size_t size),
                          void *context, lk_group **out)
{
    if (!out || !all_gather || rank >= ranks || ranks > LK_MAX_RANKS)
        return LK_ERR_ARGUMENT;
    lk_group *group = calloc(1, sizeof *group);
    if (!group)
        return LK_ERR_MEMORY;
    *group = (lk_group){
        .process = rank, .processes = ranks, .all_gather = all_gather, .context = context};
    const lk_status status = reserve_messages(group, first_round_size());
    if (status == LK_OK)
        *out = group;
    else
        lk_group_destroy(group);
    return status;
}

void lk_group_destroy(lk_group *group)
{
    if (!group)
        return;
    for (size_t i = 0; i < group->capacity; i++)
        free_shard_room(&group->rows[i].room);
    free(group->rows);
    free(group->bytes);
    free(group);
}

/* ---- Rounds ---- */

typedef struct {
    lk_group *group;
    size_t rows;
    lk_status status;
    size_t round;
} shard_call;

static size_t answer_size(const lk_shard *row)
{
    const lk_question_kind *kind = row->question.kind;
    return kind ? kind->size + (kind->extra_size ? kind->extra_size(row) : 0) : 0;
}

static uint64_t digest_place(uint64_t digest, lk_rank place)
{
    return lk_mix(digest +
                  ((uint64_t)(uint32_t)lk_ordinal(place.logit) << 32 | (uint32_t)place.id));
}

/* A thread that flushes subnormals to zero, or has another rounding mode, might cut elsewhere. */
static uint64_t float_modes(void)
{
    volatile float least = FLT_MIN, half = least / 2, most_of_an_ulp = 0x1.8p-24f;
    return (uint64_t)(lk_bits(half) != 0) | (uint64_t)(half > 0) << 1 |
           (uint64_t)(1 + most_of_an_ulp > 1) << 2 | (uint64_t)(-1 - most_of_an_ulp < -1) << 3;
}

/* Detects processes that ask different questions, which would add up unrelated sums. Openings are
 * left out: their own digest is finer, and a difference there fails only its row. */
static uint32_t digest_round(const shard_call *call, size_t answering)
{
    uint64_t digest = lk_mix((uint64_t)ROUNDS_VERSION << 48 | (uint64_t)LK_VERSION_MAJOR << 32 |
                             LK_VERSION_MINOR << 16 | LK_VERSION_PATCH);
    digest = lk_mix(lk_mix(digest + (float_modes() << 32 | call->group->processes)) + call->rows);
    for (size_t i = 0; i < answering; i++) {
        const lk_shard *row = &call->group->rows[i];
        if (!row->question.kind || row->question.kind == &lk_ask_opening)
            continue;
        const lk_bracket tried = row->nucleus.tried;
        digest = digest_place(digest + i + row->question.number, row->question.last);
        digest = digest_place(digest, (lk_rank){tried.low, lk_ordinal(tried.high)});
    }
    return (uint32_t)digest;
}

/* A reported failure, from the first process that has one, comes before LK_ERR_DISAGREE. */
static lk_status read_headers(const shard_call *call, lk_answers messages)
{
    lk_status status = LK_OK;
    const round_header first = LK_ANSWER_OF(round_header, messages, 0);
    bool alike = true;
    for (size_t process = 0; process < call->group->processes; process++) {
        const round_header theirs = LK_ANSWER_OF(round_header, messages, process);
        if (theirs.magic != ROUND_MAGIC || theirs.round != (uint16_t)call->round ||
            !lk_status_known(theirs.status))
            return LK_ERR_DAMAGED;
        if (status == LK_OK)
            status = (lk_status)theirs.status;
        alike &= theirs.digest == first.digest && theirs.process == process;
    }
    if (status == LK_OK && call->status != LK_OK) /* our own header came back changed */
        return LK_ERR_DAMAGED;
    return status == LK_OK && !alike ? LK_ERR_DISAGREE : status;
}

/* One exchange of `size` bytes, for the first `answering` rows. */
static lk_status run_round(shard_call *call, size_t answering, size_t size)
{
    lk_group *group = call->group;
    LK_ASSERT(size <= group->message_limit && size % 4 == 0);
    uint8_t *mine = group->bytes, *all = group->bytes + size;
    const round_header header = {ROUND_MAGIC, digest_round(call, answering),
                                 (uint16_t)group->process, (uint16_t)call->round, call->status};
    memset(mine, 0, size);
    memcpy(mine, &header, sizeof header);
    size_t at = sizeof header;
    for (size_t i = 0; i < answering; i++) {
        lk_shard *row = &group->rows[i];
        if (row->question.kind)
            row->question.kind->write(row, mine + at);
        at += answer_size(row);
    }
    if (!group->all_gather(group->context, mine, all, size))
        return LK_ERR_CALLBACK;

    const lk_status status = read_headers(call, (lk_answers){all, size});
    call->round++;
    at = sizeof header;
    for (size_t i = 0; i < answering && status == LK_OK; i++) {
        lk_shard *row = &group->rows[i];
        if (!row->question.kind)
            continue;
        const lk_answers answers = {all + at, size};
        at += answer_size(row);
        if (!row->question.kind->read(row, answers))
            return LK_ERR_DAMAGED;
        lk_shard_advance(row);
    }
    return status;
}

static lk_status run_rounds(shard_call *call)
{
    lk_status status = run_round(call, call->rows == 1, first_round_size());
    while (status == LK_OK) {
        size_t size = 0;
        for (size_t i = 0; i < call->rows; i++)
            size += answer_size(&call->group->rows[i]);
        if (size == 0)
            break;
        status = run_round(call, call->rows, sizeof(round_header) + size);
    }
    return status;
}

/* ---- The calls ---- */

static bool shards_valid(const lk_shards *shards)
{
    return shards->rows == 0 ||
           (shards->samplers && shards->slices && shards->tokens && shards->statuses &&
            lk_samplers_distinct(shards->samplers, shards->rows));
}

static void open_rows(lk_group *group, const lk_shards *shards)
{
    for (size_t i = 0; i < shards->rows; i++) {
        lk_shard *row = &group->rows[i];
        *row = (lk_shard){.room = row->room,
                          .process = group->process,
                          .processes = group->processes,
                          .s = shards->samplers[i],
                          .start = shards->start,
                          .logprobs = shards->logprobs ? shards->logprobs[i] : NULL,
                          .accept = shards->accept};
        lk_shard_open(row, &shards->slices[i]);
    }
}

/* A process whose arguments are not `valid` still takes part, to tell the others. */
static lk_status run_call(lk_group *group, const lk_shards *shards, lk_status valid)
{
    if (!group)
        return LK_ERR_ARGUMENT;
    shard_call call = {.group = group,
                       .status = valid == LK_OK ? reserve_call(group, shards) : valid};
    if (call.status == LK_OK) {
        call.rows = shards->rows;
        open_rows(group, shards);
    }
    const lk_status status = run_rounds(&call);
    for (size_t i = 0; i < call.rows && status == LK_OK; i++) {
        shards->statuses[i] = lk_shard_commit(&group->rows[i]);
        shards->tokens[i] = shards->statuses[i] == LK_OK ? group->rows[i].drawn.id : -1;
    }
    return status;
}

lk_status lk_sample_shards(lk_group *group, const lk_shards *shards)
{
    return run_call(group, shards, LK_SIZED_CHECK(shards, shards_valid(shards)));
}

lk_status lk_sample_shard(lk_group *group, lk_sampler *s, const lk_row *slice, size_t start,
                          int32_t *token)
{
    int32_t drawn = -1;
    lk_status of_row = LK_OK;
    const lk_shards one = {sizeof one, 1, &s, slice, start, .tokens = &drawn, .statuses = &of_row};
    const lk_status status = run_call(group, &one, slice && token ? LK_OK : LK_ERR_ARGUMENT);
    if (status == LK_OK && of_row == LK_OK && token)
        *token = drawn;
    return status == LK_OK ? of_row : status;
}
