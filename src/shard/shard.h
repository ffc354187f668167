/* Tensor parallelism: a step on a row that is split over processes, which the public API calls
 * ranks. The folder's files are declared here from the lowest layer up.
 *
 * Each process bans and edits its own slice. In the *opening* exchange they compare samplers and
 * offer their best few tokens. All then hold the same tokens, and run the ordinary stages on them.
 * A stage that needs more, such as a total weight, stops the step with a *question*. Every process
 * answers it from its slice, an all-gather brings all answers, and the stages run again.
 *
 * No process may wait for an answer that another will not send. So a question follows only from the
 * samplers and from earlier answers, never from the local slice. A process reads even its own
 * answer from the gathered bytes. */
#ifndef LK_SHARD_SHARD_H
#define LK_SHARD_SHARD_H

#include "select/strategies.h"
#include "step/step.h"

#include <logitkit/shard.h>

/* After so many questions the whole row is gathered, so every step ends. */
#define LK_MOST_QUESTIONS ((size_t)16)

#define LK_OPENING_TOKENS ((size_t)64) /* the most that a process offers in the opening */

typedef struct lk_shard lk_shard;

/* Each process's answer to one question. They need not be aligned beyond 4 bytes. */
typedef struct {
    const uint8_t *first;
    size_t stride;
} lk_answers;

static inline const uint8_t *lk_answer_of(lk_answers answers, size_t process)
{
    return answers.first + process * answers.stride;
}

/* A copy of the `type` that a process's answer starts with. */
#define LK_ANSWER_OF(type, answers, process) \
    (*(type *)memcpy(&(type){0}, lk_answer_of(answers, process), sizeof(type)))

/* Answers are in the host's byte order, and their size is a multiple of 4. */
typedef struct {
    size_t size;
    size_t (*extra_size)(const lk_shard *row);       /* of a part that varies; or NULL */
    void (*write)(lk_shard *row, uint8_t *answer);   /* over zeros */
    bool (*read)(lk_shard *row, lk_answers answers); /* false if an answer is impossible */
} lk_question_kind;

/* Each kind uses some of the fields. */
typedef struct {
    const lk_question_kind *kind; /* NULL once the row needs nothing more */
    uint64_t number;              /* of tokens; or for a draw, the weight ahead of its token */
    size_t process;

    lk_rank last; /* it concerns the tokens up to here, at this temperature */
    double temperature;
    lk_rank counted; /* the tokens up to here are counted */
} lk_question;

/* What is known of a process. */
typedef struct {
    size_t start, end; /* its slice; both 0 if that is empty */
    lk_dtype dtype;
    uint64_t weight; /* its part of the row's latest sums */
} lk_peer;

/* Over all slices, for a question's `last`, `temperature` and `counted`. */
typedef struct {
    lk_question of;
    uint64_t weight;
    size_t count, greatest_part; /* of the count */
} lk_shared_sums;

/* The search for the token at which top-p ends (the *crossing*), if it is not among those held. */
typedef struct {
    bool begun, found;
    double share;
    uint64_t total;            /* that it is a share of; 0 for the survivors' own */
    lk_bracket certain, tried; /* the crossing is in the first, and likely in the second */

    /* Among tokens with the crossing's logit, only the process that has it knows its id: `own_end`.
     * The others use `end`, the last id of that slice, which cuts their own slices the same. */
    lk_rank end, own_end;
} lk_nucleus_search;

/* A row's memory, which outlasts the call. */
typedef struct {
    size_t vocab;
    lk_workspace *ws; /* the slice uses its view room, and the step all else */
    float *logits;    /* by id: the slice, junk elsewhere, until the row is gathered */
    lk_peer *peers;
} lk_shard_room;

struct lk_shard {
    lk_rest_owner owner; /* first, so that a pointer to it is one to this struct */
    lk_shard_room room;

    /* The call. */
    size_t process, processes;
    lk_sampler *s;
    lk_row slice; /* without its padding */
    size_t start;
    lk_logprobs *logprobs; /* or NULL */
    bool accept;

    /* Local to this process. The view's ids start at `first_id`, a block's start. */
    lk_view view;
    size_t first_id;
    lk_status scanned;
    bool has_no_tokens; /* its slice is empty, banned, or loses to another's +inf */

    /* The same in all processes. */
    lk_question question;
    size_t questions;
    lk_status row_status; /* as a scan of the whole row would say */
    bool forced;
    lk_list held;  /* the ranking, down to `sure` */
    lk_rank sure;  /* LK_RANK_BOTTOM if that is all of it */
    size_t sums_n; /* an answer adds at most two */
    lk_shared_sums sums[2 * LK_MOST_QUESTIONS];
    lk_nucleus_search nucleus;
    size_t gathered; /* so many logits of each slice */
    bool is_whole;   /* they are all there */
    bool is_raw;     /* the token is drawn, and all of this now concerns the raw row */
    lk_step step;

    /* The result, which is kept from the sampler until the whole call has succeeded. */
    lk_status status;
    bool decided;
    bool must_compare; /* it depends on what the opening could not compare */
    lk_rank drawn;
    lk_feedback feedback;
    const lk_shared_sums *drawn_sums; /* for logprobs that the step cannot give alone; or NULL */
};

/* The most bytes in an answer: enough for an even slice with a quarter to spare. */
static inline size_t lk_answer_limit(size_t vocab, size_t processes)
{
    return (vocab / processes + vocab / processes / 4 + 512) * sizeof(float);
}

static inline size_t lk_peer_length(const lk_peer *peer)
{
    return peer->end - peer->start;
}

static inline bool lk_peer_has(const lk_peer *peer, int32_t id)
{
    return id >= 0 && (size_t)id >= peer->start && (size_t)id < peer->end;
}

/* Any status that a peer reports must be one of ours. */
static inline bool lk_status_known(uint32_t status)
{
    return status <= LK_ERR_FILE;
}

/* ---- slice.c ---- */

/* Begins the step on the room's logits, and checks the slice and copies it there. */
lk_status lk_slice_begin(lk_shard *row, const lk_row *slice);

/* Makes the view: banned and edited, unless the row is raw. */
void lk_slice_scan(lk_shard *row);

/* The view's tokens up to a place in the whole row's ranking, weighed as the whole row's are. */
lk_run lk_slice_run(const lk_shard *row, lk_rank last, double temperature, lk_scratch *scratch);

/* A place of the whole row, among the view's ids. */
lk_rank lk_slice_place(const lk_shard *row, lk_rank place);

/* Every slice's next logits. */
extern const lk_question_kind lk_ask_logits;

/* ---- best.c ---- */

/* Each slice's best `number` tokens. The opening also checks that the processes agree. */
extern const lk_question_kind lk_ask_best, lk_ask_opening;

/* Whether so many can be asked for, and held. */
bool lk_best_fit(const lk_shard *row, size_t n);

/* ---- totals.c ---- */

/* Each slice's weight and count; the drawn token, from the slice that has it; each process's
 * result, to compare. */
extern const lk_question_kind lk_ask_sums, lk_ask_token, lk_ask_result;

/* Adds up the peers' weights, and keeps them as the sums up to `last`. NULL if impossible. */
lk_shared_sums *lk_sums_record(lk_shard *row, lk_rank last);

/* ---- brackets.c ---- */

/* The weights around top-p's crossing. */
extern const lk_question_kind lk_ask_bracket;

void lk_nucleus_begin(lk_shard *row, double p, uint64_t total);

/* ---- next_question.c ---- */

/* Each sets the row's next question. */
void lk_shard_open(lk_shard *row, const lk_row *slice);
void lk_shard_advance(lk_shard *row);

/* Gives the result to the sampler and the logprobs. */
lk_status lk_shard_commit(lk_shard *row);

#endif
