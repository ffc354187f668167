#include "server.h"

#include "toy.h"

#include <logitkit/batch.h>
#include <logitkit/methods.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

    /* The settings and the prompt of one request, loaded once and copied for each choice. */
    lk_sampler *prepared;
    const request *prepared_for;

    lk_pool *pool;
    lk_workspace *ws;
};

server *server_create(server_options options)
{
    if (options.slots < 1 || options.slots > MAX_SLOTS || options.cache_tokens < MAX_LENGTH)
        return NULL;
    server *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->options = options;
    bool failed = lk_sampler_create(VOCAB, 0, &s->prepared) || lk_pool_create(VOCAB, 0, &s->pool) ||
                  lk_workspace_create(VOCAB, &s->ws);
    for (slot *t = s->slots; !failed && t < s->slots + options.slots; t++)
        failed =
            lk_sampler_create(VOCAB, 0, &t->sampler) || lk_sampler_reserve(t->sampler, MAX_LENGTH);
    if (!failed)
        return s;
    server_destroy(s);
    return NULL;
}

void server_destroy(server *s)
{
    for (size_t i = 0; i < s->options.slots; i++)
        lk_sampler_destroy(s->slots[i].sampler);
    lk_sampler_destroy(s->prepared);
    lk_pool_destroy(s->pool);
    lk_workspace_destroy(s->ws);
    free(s);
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
    s->prepared_for = NULL;
    lk_sampler_reset(s->prepared);
    lk_sampler_preset(s->prepared, "vllm");
    for (size_t i = 0; i < MAX_FIELDS && r->fields[i].name; i++) {
        lk_param param;
        if (lk_param_find(r->fields[i].name, &param) != LK_OK)
            return refuse(error, size, r->fields[i].name, "a known field");
        if (lk_sampler_set(s->prepared, param, r->fields[i].value) != LK_OK)
            return refuse(error, size, r->fields[i].name, lk_param_describe(param)->range);
    }
    if (lk_sampler_set_bias(s->prepared, r->logit_bias.ids, r->logit_bias.values, r->logit_bias.n))
        return refuse(error, size, "logit_bias", "a map from tokens to numbers");
    if (lk_sampler_set_stop_tokens(s->prepared, &(int32_t){STOP_TOKEN}, 1) ||
        lk_sampler_prompt(s->prepared, c->tokens, c->prompt_length))
        return refuse(error, size, "prompt", "small enough for the memory");
    s->prepared_for = r;
    return true;
}

static bool fits(const server *s, const request *r, char *error, size_t size)
{
    size_t length = strlen(r->prompt);
    if (length < 1 || length >= MAX_LENGTH)
        return refuse(error, size, "prompt", "from one token to less than the context");
    if (r->max_tokens < 1 || r->max_tokens > MAX_LENGTH - length)
        return refuse(error, size, "max_tokens", "from 1 to what the prompt leaves of the context");
    if (r->n < 1 || r->n > MAX_CHOICES - s->choice_count)
        return refuse(error, size, "n", "from 1 to the room in the queue");
    if (r->top_logprobs > MAX_TOP_LOGPROBS)
        return refuse(error, size, "top_logprobs", "at most 5");
    return true;
}

const choice *server_submit(server *s, const request *r, char *error, size_t error_size)
{
    if (!fits(s, r, error, error_size))
        return NULL;
    choice *choices = &s->choices[s->choice_count];
    size_t length = strlen(r->prompt);
    for (uint32_t i = 0; i < r->n; i++) {
        choices[i] = (choice){.request = r, .index = i, .prompt_length = length, .length = length};
        for (size_t at = 0; at < length; at++)
            choices[i].tokens[at] = (unsigned char)r->prompt[at];
    }
    if (!prepare(s, choices, error, error_size))
        return NULL;
    s->choice_count += r->n;
    return choices;
}

/* ---- Slots --------------------------------------------------------------- */

/* Starts a choice, or resumes one that was preempted. A draw depends only on the settings, the
 * seed, the stream and the history, so the rebuilt sampler goes on as the first would have. */
static lk_status load(server *s, lk_sampler *sampler, const choice *c)
{
    if (s->prepared_for != c->request && !prepare(s, c, NULL, 0))
        return LK_ERR_MEMORY; /* its values passed once */
    size_t output = c->length - c->prompt_length;
    lk_status status = lk_sampler_copy(sampler, s->prepared);
    if (status == LK_OK)
        status = lk_sampler_seed(sampler, c->request->seed, c->index);
    if (status == LK_OK)
        status = lk_sampler_accept_n(sampler, c->tokens + c->prompt_length, output);
    if (status == LK_OK && output)
        status = lk_sampler_set_mu(sampler, c->mu); /* mirostat's, which no token records */
    return status;
}

static void finish(slot *t, const char *reason)
{
    t->choice->finish_reason = reason;
    t->choice = NULL;
}

static void preempt(slot *t)
{
    lk_sampler_get_mu(t->sampler, &t->choice->mu);
    t->choice->preemptions++;
    t->choice = NULL;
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
        cached += c->length;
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
        lk_status status = load(s, idle->sampler, running[i]);
        if (status != LK_OK)
            finish(idle, lk_status_string(status));
    }
    return count;
}

/* ---- The step ------------------------------------------------------------ */

static size_t tokens_left(const choice *c)
{
    return c->prompt_length + c->request->max_tokens - c->length;
}

/* A row and a bitmask for the next token, and for the one after each draft token. */
static void forward(server *s, size_t index)
{
    slot *t = &s->slots[index];
    choice *c = t->choice;
    /* Verifying gives no logprobs, and always adds one token of its own. */
    size_t room = s->options.speculate && !c->request->logprobs ? tokens_left(c) - 1 : 0;
    t->drafted = toy_draft(c->tokens, c->length, room < MAX_DRAFT ? room : MAX_DRAFT);
    for (size_t i = 0; i <= t->drafted; i++) {
        toy_model(c->tokens, c->length + i, s->logits[index][i]);
        if (c->request->grammar)
            toy_grammar(c->tokens, c->length + i, t->allowed[i]);
    }
}

/* The sampler has accepted `drafts` draft tokens, and then `token`. A failure ends one choice. */
static void advance(slot *t, lk_status status, size_t drafts, int32_t token)
{
    choice *c = t->choice;
    if (status != LK_OK) {
        finish(t, lk_status_string(status));
        return;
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
    const choice *c = t->choice;
    lk_row rows[SLOT_ROWS];
    for (size_t i = 0; i <= t->drafted; i++) {
        rows[i] = (lk_row){.logits = s->logits[index][i], .count = VOCAB};
        if (c->request->grammar) {
            rows[i].allowed = t->allowed[i];
            rows[i].allowed_words = MASK_WORDS;
        }
    }
    lk_draft draft = {.size = sizeof draft, .tokens = c->tokens + c->length, .n = t->drafted};
    size_t accepted = 0;
    int32_t token = -1;
    lk_status status = lk_verify_draft(t->sampler, rows, s->ws, &draft, &accepted, &token);
    advance(t, status, accepted, token);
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
        logprobs[i] = (lk_logprobs){.size = sizeof(lk_logprobs),
                                    .mode = LK_LOGPROBS_RAW,
                                    .top_n = c->request->top_logprobs,
                                    .top_ids = c->logprobs[c->length].top_ids,
                                    .top_logprobs = c->logprobs[c->length].top_logprobs};
        wanted[i] = c->request->logprobs ? &logprobs[i] : NULL;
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

    for (size_t i = 0; i < s->options.slots; i++) {
        if (!samplers[i])
            continue;
        choice *c = s->slots[i].choice;
        c->logprobs[c->length].logprob = logprobs[i].logprob;
        c->logprobs[c->length].top_count = logprobs[i].top_count;
        advance(&s->slots[i], status == LK_OK ? statuses[i] : status, 0, tokens[i]);
    }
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
