/* A server's loop: continuous batching over a few slots, each with a sampler that it keeps. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <logitkit/request.h>

#include <stdio.h>

enum { MAX_CONTEXT = 128, MAX_LENGTH = 512 }; /* what the model sees, and a whole text */
enum { MAX_FIELDS = 8, MAX_TOP_LOGPROBS = 5, MAX_CHOICES = 32, MAX_SLOTS = 8 };

/* What a JSON parser makes of a request to OpenAI's completions API. */
typedef struct {
    const char *prompt;
    size_t max_tokens, n;

    lk_field fields[MAX_FIELDS]; /* the other numbers, such as "temperature" and "seed" */

    struct {
        const int32_t *ids;
        const float *values;
        size_t n;
    } logit_bias;

    bool logprobs;
    bool echo; /* logprobs for the prompt too */
    size_t top_logprobs;
    bool grammar; /* as a response_format would bring */
    size_t keep;  /* the first tokens, which a context shift spares */
} request;

typedef struct {
    float logprob; /* NaN for the first token, and for one outside the vocabulary */
    size_t top_count;
    int32_t top_ids[MAX_TOP_LOGPROBS];
    float top_logprobs[MAX_TOP_LOGPROBS];
} token_logprobs;

/* One of a request's n answers. */
typedef struct {
    const request *request;
    uint32_t index;
    int32_t tokens[MAX_LENGTH]; /* the prompt, then the output */
    size_t prompt_length, length;
    token_logprobs logprobs[MAX_LENGTH]; /* by position */
    size_t dropped;                      /* from the context, after the request's `keep` */

    /* Its sampler, while it has no slot. */
    void *saved;
    size_t saved_size;

    const char
        *finish_reason; /* "stop", "length", "moved" or an error's sentence; NULL until then */
    size_t preemptions, drafts_accepted;
} choice;

typedef struct {
    size_t slots;        /* from 1 to MAX_SLOTS */
    size_t cache_tokens; /* what the model's cache holds for all slots; at least MAX_CONTEXT */
    bool speculate;
} server_options;

typedef struct server server;

server *server_create(server_options options); /* NULL if it cannot */
void server_destroy(server *s);

/* Queues a request, which must outlive the server, and returns its n choices, which the server
 * owns. A bad request gets NULL, and `error` says why. */
const choice *server_submit(server *s, const request *r, char *error, size_t error_size);

/* Ends an unfinished choice here, and writes it for another process of this program. */
bool server_export(server *s, const choice *c, FILE *to);

/* Queues such a choice of a request, to go on as it would have. NULL if it cannot. */
const choice *server_import(server *s, const request *r, FILE *from);

/* One forward pass. Requests may come in between two. False when nothing was left to do. */
bool server_step(server *s);

#endif
