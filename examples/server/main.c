/* Serves a few requests with a cache so small that some are preempted, and prints the answers. */
#include "server.h"

#include <stdio.h>
#include <stdlib.h>

static const request requests[] = {
    {"the cat sat on ", .max_tokens = 60, .n = 3, .seed = 1,
     .fields = {{"temperature", 0.8}, {"top_p", 0.9}, {"min_tokens", 40}}},
    {"the dog ", .max_tokens = 40, .n = 1, .seed = 2, .grammar = true,
     .fields = {{"frequency_penalty", 0.1}}},
    {"a r", .max_tokens = 4, .n = 1, .seed = 3, .logprobs = true, .top_logprobs = 2},
    {"the ", .max_tokens = 10, .n = 1, .fields = {{"top_p", 1.5}}},
};
enum { REQUESTS = sizeof requests / sizeof requests[0] };

static int visible(int32_t token)
{
    return token >= ' ' && token <= '~' ? token : '|';
}

static void show(const choice *c)
{
    printf("%s[", c->request->prompt);
    for (size_t at = c->prompt_length; at < c->length; at++)
        putchar(visible(c->tokens[at]));
    printf("]\n  finish_reason: %s, preemptions: %zu, drafts accepted: %zu\n", c->finish_reason,
           c->preemptions, c->drafts_accepted);
    for (size_t at = c->prompt_length; c->request->logprobs && at < c->length; at++) {
        const token_logprobs *l = &c->logprobs[at];
        printf("  '%c' %.2f, of", visible(c->tokens[at]), l->logprob);
        for (size_t i = 0; i < l->top_count; i++)
            printf(" '%c' %.2f", visible(l->top_ids[i]), l->top_logprobs[i]);
        printf("\n");
    }
}

int main(void)
{
    server *s = server_create((server_options){.slots = 4, .cache_tokens = 128, .speculate = true});
    if (!s) {
        fprintf(stderr, "server: out of memory\n");
        return EXIT_FAILURE;
    }
    const choice *answers[REQUESTS];
    for (size_t i = 0; i < REQUESTS; i++) {
        char error[128];
        answers[i] = server_submit(s, &requests[i], error, sizeof error);
        if (!answers[i])
            printf("request %zu is refused: %s\n", i, error);
        server_step(s); /* the next request joins those under way */
    }
    for (bool busy = true; busy;)
        busy = server_step(s);

    for (size_t i = 0; i < REQUESTS; i++)
        for (size_t n = 0; answers[i] && n < requests[i].n; n++)
            show(&answers[i][n]);
    server_destroy(s);
    return EXIT_SUCCESS;
}
