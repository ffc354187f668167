#include "server.h"

#include "toy.h"

#include <logitkit/batch.h>
#include <logitkit/methods.h>
#include <logitkit/save.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_DRAFT = 3, SLOT_ROWS = MAX_DRAFT + 1 };

typedef struct {
    choice *choice; /* NULL while the slot is idle */
    lk_sampler *sampler;
    size_t drafted; /* in this step */
    uint32_t allowed[SLOT_ROWS][MASK_WORDS];
} slot;

struct server {
    server_options options;
    choice choices[MAX_CHOICES]; /* in order of arrival */
    size_t choice_count;
    slot slots[MAX_SLOTS];
    float logits[MAX_SLOTS][SLOT_ROWS][VOCAB];
    float prompt_logits[MAX_CONTEXT][VOCAB];

    lk_sampler *prepared; /* for a request that is being submitted */
    uint64_t fresh_seed;  /* for the next one, if it has none */
    lk_pool *pool;
    lk_workspace *ws;
};

server *server_create(server_options options)
{
    if (options.slots < 1 || options.slots > MAX_SLOTS || options.cache_tokens < MAX_CONTEXT)
        return NULL;
    server *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->options = options;
    /* Seeds need only differ. To make them hard to guess, ask the operating system. */
    s->fresh_seed = (uint64_t)time(NULL) << 32 ^ (uintptr_t)s;
    bool failed = lk_sampler_create(VOCAB, 0, &s->prepared) || lk_pool_create(VOCAB, 0, &s->pool) ||
                  lk_workspace_create(VOCAB, &s->ws);
    for (slot *t = s->slots; !failed && t < s->slots + options.slots; t++)
        failed = lk_sampler_create(VOCAB, 0, &t->sampler) != LK_OK;
    if (!failed)
        return s;
    server_destroy(s);
    return NULL;
}

void server_destroy(server *s)
{
    for (size_t i = 0; i < s->options.slots; i++)
        lk_sampler_destroy(s->slots[i].sampler);
    for (size_t i = 0; i < s->choice_count; i++)
        free(s->choices[i].saved);
    lk_sampler_destroy(s->prepared);
    lk_pool_destroy(s->pool);
    lk_workspace_destroy(s->ws);
    free(s);
}

static lk_status save(choice *c, const lk_sampler *sampler)
{
    lk_status status = lk_sampler_save(sampler, NULL, 0, &c->saved_size);
    if (status != LK_OK)
        return status;
    c->saved = malloc(c->saved_size);
    return c->saved ? lk_sampler_save(sampler, c->saved, c->saved_size, &c->saved_size)
                    : LK_ERR_MEMORY;
}

/* ---- Requests ------------------------------------------------------------ */

static bool refuse(char *error, size_t size, const char *field, const char *rule)
{
    snprintf(error, size, "%s must be %s", field, rule);
    return false;
}

/* The library checks every value, and has the words for the answer. */
static bool prepare(server *s, const choice *c, char *error, size_t size)
{
    const request *r = c->request;
    lk_request sent = {.size = sizeof sent, .engine = "vllm", .fields = r->fields};
    while (sent.n < MAX_FIELDS && r->fields[sent.n].name)
        sent.n++;
    /* A reset keeps the last request's seed, and so would a request that names none. */
    if (lk_sampler_reset(s->prepared) || lk_sampler_seed(s->prepared, s->fresh_seed++, 0) ||
        lk_sampler_set_request(s->prepared, &sent))
        return sent.refused ? refuse(error, size, sent.refused, sent.rule)
                            : refuse(error, size, "the request", "small enough for the memory");
    if (lk_sampler_set_bias(s->prepared, r->logit_bias.ids, r->logit_bias.values, r->logit_bias.n))
        return refuse(error, size, "logit_bias", "a map from tokens to numbers");
    if (lk_sampler_set_stop_tokens(s->prepared, &(int32_t){STOP_TOKEN}, 1) ||
        lk_sampler_prompt(s->prepared, c->tokens, c->prompt_length))
        return refuse(error, size, "prompt", "small enough for the memory");
    return true;
}

static bool fits(const server *s, const request *r, char *error, size_t size)
{
    size_t length = strlen(r->prompt);
    if (length < 1 || length >= MAX_CONTEXT)
        return refuse(error, size, "prompt", "from one token to less than the context");
    if (r->max_tokens < 1 || r->max_tokens > MAX_LENGTH - length)
        return refuse(error, size, "max_tokens", "from 1 to what the prompt leaves of a text");
    if (r->n < 1 || r->n > MAX_CHOICES - s->choice_count)
        return refuse(error, size, "n", "from 1 to the room in the queue");
    if (r->top_logprobs > MAX_TOP_LOGPROBS)
        return refuse(error, size, "top_logprobs", "at most 5");
    if (r->keep > MAX_CONTEXT / 2)
        return refuse(error, size, "keep", "at most half the context");
    return true;
}

/* Each row of the prompt scores the token that follows it. */
static void echo(server *s, choice *c)
{
    const size_t rows = c->prompt_length - 1, top_n = c->request->top_logprobs;
    for (size_t i = 0; i < rows; i++)
        toy_model(c->tokens, i + 1, s->prompt_logits[i]);

    float logprobs[MAX_CONTEXT], top_logprobs[MAX_CONTEXT * MAX_TOP_LOGPROBS];
    int32_t top_ids[MAX_CONTEXT * MAX_TOP_LOGPROBS];
    lk_status statuses[MAX_CONTEXT];
    const lk_batch batch = {.size = sizeof batch,
                            .rows = rows,
                            .logits = s->prompt_logits,
                            .count = VOCAB,
                            .stride = VOCAB,
                            .statuses = statuses};
    const lk_scores scores = {.size = sizeof scores,
                              .ids = c->tokens + 1,
                              .n = 1,
                              .logprobs = logprobs,
                              .top_n = top_n,
                              .top_ids = top_ids,
                              .top_logprobs = top_logprobs};
    lk_status status = lk_score_batch(s->pool, &batch, &scores);

    c->logprobs[0].logprob = NAN;
    for (size_t i = 0; i < rows; i++) {
        token_logprobs *out = &c->logprobs[i + 1];
        bool scored = status == LK_OK && statuses[i] == LK_OK;
        out->logprob = scored ? logprobs[i] : NAN;
        out->top_count = scored ? top_n : 0;
        memcpy(out->top_ids, top_ids + i * top_n, out->top_count * sizeof *top_ids);
        memcpy(out->top_logprobs, top_logprobs + i * top_n, out->top_count * sizeof *top_logprobs);
    }
}

static lk_status use_stream(lk_sampler *sampler, uint32_t stream)
{
    uint64_t seed;
    lk_status status = lk_sampler_get_seed(sampler, &seed, &(uint32_t){0});
    return status == LK_OK ? lk_sampler_seed(sampler, seed, stream) : status;
}

const choice *server_submit(server *s, const request *r, char *error, size_t error_size)
{
    if (!fits(s, r, error, error_size))
        return NULL;
    choice *choices = &s->choices[s->choice_count];
    size_t length = strlen(r->prompt);
    choice first = {.request = r, .prompt_length = length, .length = length};
    for (size_t at = 0; at < length; at++)
        first.tokens[at] = (unsigned char)r->prompt[at];
    if (!prepare(s, &first, error, error_size))
        return NULL;
    if (r->echo)
        echo(s, &first);
    for (uint32_t i = 0; i < r->n; i++) {
        choices[i] = first;
        choices[i].index = i;
        lk_status status = use_stream(s->prepared, i);
        if (status == LK_OK)
            status = save(&choices[i], s->prepared);
        choices[i].finish_reason = status == LK_OK ? NULL : lk_status_string(status);
    }
    s->choice_count += r->n;
    return choices;
}

/* ---- Slots --------------------------------------------------------------- */

/* Starts a choice, or resumes one that was preempted or moved. */
static lk_status load(lk_sampler *sampler, choice *c)
{
    lk_status status = lk_sampler_restore(sampler, c->saved, c->saved_size);
    free(c->saved);
    c->saved = NULL;
    return status == LK_OK ? lk_sampler_reserve(sampler, MAX_CONTEXT) : status;
}

static size_t context_length(const choice *c)
{
    return c->length - c->dropped;
}

static void finish(slot *t, const char *reason)
{
    t->choice->finish_reason = reason;
    t->choice = NULL;
}

static void preempt(slot *t)
{
    lk_status status = save(t->choice, t->sampler);
    t->choice->preemptions++;
    finish(t, status == LK_OK ? NULL : lk_status_string(status));
}

static slot *slot_of(server *s, const choice *c)
{
    for (size_t i = 0; i < s->options.slots; i++)
        if (s->slots[i].choice == c)
            return &s->slots[i];
    return NULL;
}

/* The oldest choices run, as many as the slots and the cache hold. Returns their number. */
static size_t schedule(server *s)
{
    choice *running[MAX_SLOTS];
    size_t count = 0, cached = 0;
    for (choice *c = s->choices; c < s->choices + s->choice_count; c++) {
        if (c->finish_reason)
            continue;
        cached += context_length(c);
        slot *held = slot_of(s, c);
        if (count < s->options.slots && cached <= s->options.cache_tokens)
            running[count++] = c;
        else if (held)
            preempt(held);
    }
    for (size_t i = 0; i < count; i++) {
        if (slot_of(s, running[i]))
            continue;
        slot *idle = slot_of(s, NULL);
        idle->choice = running[i];
        lk_status status = load(idle->sampler, running[i]);
        if (status != LK_OK)
            finish(idle, lk_status_string(status));
    }
    return count;
}

/* ---- Moving -------------------------------------------------------------- */

bool server_export(server *s, const choice *c, FILE *to)
{
    choice *own = &s->choices[c - s->choices];
    slot *held = slot_of(s, c);
    if (held)
        preempt(held);
    if (own->finish_reason || fwrite(own, sizeof *own, 1, to) != 1 ||
        fwrite(own->saved, own->saved_size, 1, to) != 1 || fflush(to) != 0)
        return false;
    own->finish_reason = "moved";
    return true;
}

/* The library checks the sampler's bytes when they are loaded. The rest is ours to check. */
static bool belongs_to(const choice *c, const request *r)
{
    return c->prompt_length == strlen(r->prompt) && c->length >= c->prompt_length &&
           c->length < c->prompt_length + r->max_tokens && c->dropped < c->length &&
           context_length(c) <= MAX_CONTEXT && (!c->dropped || context_length(c) > r->keep);
}

const choice *server_import(server *s, const request *r, FILE *from)
{
    request one = *r;
    one.n = 1;
    if (!fits(s, &one, NULL, 0))
        return NULL;
    choice *c = &s->choices[s->choice_count];
    if (fread(c, sizeof *c, 1, from) != 1 || !belongs_to(c, r))
        return NULL;
    c->request = r; /* the other process's pointers mean nothing here */
    c->finish_reason = NULL;
    c->saved = malloc(c->saved_size);
    if (!c->saved || fread(c->saved, c->saved_size, 1, from) != 1) {
        free(c->saved);
        return NULL;
    }
    s->choice_count++;
    return c;
}

/* ---- The step ------------------------------------------------------------ */

static size_t tokens_left(const choice *c)
{
    return c->prompt_length + c->request->max_tokens - c->length;
}

/* A full context loses half of what follows the tokens that are kept, as in llama.cpp. */
static void shift_if_full(slot *t)
{
    choice *c = t->choice;
    if (context_length(c) < MAX_CONTEXT)
        return;
    size_t n = (MAX_CONTEXT - c->request->keep) / 2;
    if (lk_sampler_forget(t->sampler, c->request->keep, n) == LK_OK)
        c->dropped += n;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* A row and a bitmask for the next token, and for the one after each draft token. */
static void forward(server *s, size_t index)
{
    slot *t = &s->slots[index];
    choice *c = t->choice;
    shift_if_full(t);
    int32_t context[MAX_CONTEXT]; /* in place of the model's cache */
    const size_t length = context_length(c);
    for (size_t at = 0; at < length; at++)
        context[at] = c->tokens[at < c->request->keep ? at : at + c->dropped];

    /* Verifying always adds one token of its own. */
    size_t room = s->options.speculate ? least(tokens_left(c), MAX_CONTEXT - length) - 1 : 0;
    t->drafted = toy_draft(context, length, least(room, MAX_DRAFT));
    memcpy(c->tokens + c->length, context + length, t->drafted * sizeof *context);
    for (size_t i = 0; i <= t->drafted; i++) {
        toy_model(context, length + i, s->logits[index][i]);
        if (c->request->grammar)
            toy_grammar(c->tokens, c->length + i, t->allowed[i]);
    }
}

/* Fills `asking` for the token at a position. Returns it, or NULL if the request wants none. */
static lk_logprobs *ask_logprobs(choice *c, size_t at, lk_logprobs *asking)
{
    *asking = (lk_logprobs){.size = sizeof *asking,
                            .mode = LK_LOGPROBS_RAW,
                            .top_n = c->request->top_logprobs,
                            .top_ids = c->logprobs[at].top_ids,
                            .top_logprobs = c->logprobs[at].top_logprobs};
    return c->request->logprobs ? asking : NULL;
}

/* The sampler has accepted `drafts` draft tokens, and then `token`. A failure ends one choice. */
static void advance(slot *t, lk_status status, size_t drafts, int32_t token,
                    const lk_logprobs *logprobs)
{
    choice *c = t->choice;
    if (status != LK_OK) {
        finish(t, lk_status_string(status));
        return;
    }
    for (size_t i = 0; i <= drafts; i++) {
        c->logprobs[c->length + i].logprob = logprobs[i].logprob;
        c->logprobs[c->length + i].top_count = logprobs[i].top_count;
    }
    c->drafts_accepted += drafts;
    c->length += drafts;
    c->tokens[c->length++] = token;
    if (token == STOP_TOKEN)
        finish(t, "stop");
    else if (tokens_left(c) == 0)
        finish(t, "length");
}

static void verify_draft(server *s, size_t index)
{
    slot *t = &s->slots[index];
    choice *c = t->choice;
    lk_row rows[SLOT_ROWS];
    lk_logprobs logprobs[SLOT_ROWS] = {0}, *wanted[SLOT_ROWS];
    for (size_t i = 0; i <= t->drafted; i++) {
        wanted[i] = ask_logprobs(c, c->length + i, &logprobs[i]);
        rows[i] = (lk_row){.logits = s->logits[index][i], .count = VOCAB};
        if (c->request->grammar) {
            rows[i].allowed = t->allowed[i];
            rows[i].allowed_words = MASK_WORDS;
        }
    }
    lk_draft draft = {.size = sizeof draft,
                      .tokens = c->tokens + c->length,
                      .n = t->drafted,
                      .ends_at_stop = true,
                      .logprobs = wanted};
    size_t accepted = 0;
    int32_t token = -1;
    lk_status status = lk_verify_draft(t->sampler, rows, s->ws, &draft, &accepted, &token);
    advance(t, status, accepted, token, logprobs);
}

/* One call for the slots that have no draft. The others stay in the matrix, with no sampler. */
static void sample_undrafted(server *s)
{
    lk_sampler *samplers[MAX_SLOTS] = {0};
    const uint32_t *allowed[MAX_SLOTS] = {0};
    lk_logprobs logprobs[MAX_SLOTS] = {0}, *wanted[MAX_SLOTS] = {0};
    for (size_t i = 0; i < s->options.slots; i++) {
        choice *c = s->slots[i].choice;
        if (!c || s->slots[i].drafted)
            continue;
        samplers[i] = s->slots[i].sampler;
        allowed[i] = c->request->grammar ? s->slots[i].allowed[0] : NULL;
        wanted[i] = ask_logprobs(c, c->length, &logprobs[i]);
    }

    int32_t tokens[MAX_SLOTS] = {0};
    lk_status statuses[MAX_SLOTS];
    lk_batch batch = {.size = sizeof batch,
                      .rows = s->options.slots,
                      .samplers = samplers,
                      .logits = s->logits,
                      .count = VOCAB,
                      .stride = SLOT_ROWS * VOCAB,
                      .allowed = allowed,
                      .allowed_words = MASK_WORDS,
                      .logprobs = wanted,
                      .accept = true,
                      .tokens = tokens,
                      .statuses = statuses};
    lk_status status = lk_sample_batch(s->pool, &batch);

    for (size_t i = 0; i < s->options.slots; i++)
        if (samplers[i])
            advance(&s->slots[i], status == LK_OK ? statuses[i] : status, 0, tokens[i],
                    &logprobs[i]);
}

bool server_step(server *s)
{
    if (schedule(s) == 0)
        return false;
    for (size_t i = 0; i < s->options.slots; i++)
        if (s->slots[i].choice)
            forward(s, i);
    sample_undrafted(s);
    for (size_t i = 0; i < s->options.slots; i++)
        if (s->slots[i].choice && s->slots[i].drafted)
            verify_draft(s, i);
    return true;
}
