/* A server's loop: continuous batching over a few slots, each with a sampler that it keeps. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <logitkit/logitkit.h>

enum { MAX_LENGTH = 128, MAX_FIELDS = 8, MAX_TOP_LOGPROBS = 5, MAX_CHOICES = 32, MAX_SLOTS = 8 };

/* What a JSON parser makes of a request to OpenAI's completions API. */
typedef struct {
    const char *prompt;
    size_t max_tokens, n;
    uint64_t seed;

    /* The other numbers, such as "temperature" and "top_p". They have the library's own names. */
    struct {
        const char *name;
        double value;
    } fields[MAX_FIELDS];

    struct {
        const int32_t *ids;
        const float *values;
        size_t n;
    } logit_bias;

    bool logprobs;
    size_t top_logprobs;
    bool grammar; /* as a response_format would bring */
} request;

typedef struct {
    float logprob;
    size_t top_count;
    int32_t top_ids[MAX_TOP_LOGPROBS];
    float top_logprobs[MAX_TOP_LOGPROBS];
} token_logprobs;

/* One of a request's n answers. This is all that is left of it while it is preempted. */
typedef struct {
    const request *request;
    uint32_t index;
    int32_t tokens[MAX_LENGTH]; /* the prompt, then the output */
    size_t prompt_length, length;
    token_logprobs logprobs[MAX_LENGTH]; /* by position */
    double mu;

    const char *finish_reason; /* "stop", "length" or an error's sentence; NULL until then */
    size_t preemptions, drafts_accepted;
} choice;

typedef struct {
    size_t slots;        /* from 1 to MAX_SLOTS */
    size_t cache_tokens; /* what the model's cache holds for all slots; at least MAX_LENGTH */
    bool speculate;
} server_options;

typedef struct server server;

server *server_create(server_options options); /* NULL if it cannot */
void server_destroy(server *s);

/* Queues a request, which must outlive the server, and returns its n choices, which the server
 * owns. A bad request gets NULL, and `error` says why. */
const choice *server_submit(server *s, const request *r, char *error, size_t error_size);

/* One forward pass. Requests may come in between two. False when nothing was left to do. */
bool server_step(server *s);

#endif
