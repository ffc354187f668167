/* Serves a few requests with a cache so small that some are preempted, and prints the answers. */
#include "server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const request requests[] = {
    {"the cat sat on ", .max_tokens = 60, .n = 3,
     .fields = {{"seed", .number = 1},
                {"temperature", .number = 0.8},
                {"top_p", .number = 0.9},
                {"min_tokens", .number = 40}}},
    {"the dog ", .max_tokens = 40, .n = 1, .grammar = true,
     .fields = {{"seed", .number = 2}, {"frequency_penalty", .number = 0.1}}},
    {"a r", .max_tokens = 4, .n = 1, .logprobs = true, .echo = true, .top_logprobs = 2},
    {"a cat ", .max_tokens = 150, .n = 1, .keep = 6,
     .fields = {{"seed", .number = 4}, {"min_tokens", .number = 150}}},
    {"the ", .max_tokens = 10, .n = 1, .fields = {{"top_p", .number = 1.5}}},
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
    printf("]\n  finish_reason: %s, preemptions: %zu, drafts accepted: %zu, shifted out: %zu\n",
           c->finish_reason, c->preemptions, c->drafts_accepted, c->dropped);
    for (size_t at = c->request->echo ? 1 : c->prompt_length;
         c->request->logprobs && at < c->length; at++) {
        const token_logprobs *l = &c->logprobs[at];
        printf("  '%c' %.2f, of", visible(c->tokens[at]), l->logprob);
        for (size_t i = 0; i < l->top_count; i++)
            printf(" '%c' %.2f", visible(l->top_ids[i]), l->top_logprobs[i]);
        printf("\n");
    }
}

/* "server export FILE" begins the first request, and "server import FILE" finishes a choice. */
static bool move(server *s, const char *direction, const char *path)
{
    const bool out = strcmp(direction, "export") == 0;
    FILE *file = out || strcmp(direction, "import") == 0 ? fopen(path, out ? "wb" : "rb") : NULL;
    if (!file)
        return false;
    const choice *c = out ? server_submit(s, requests, NULL, 0) : server_import(s, requests, file);
    for (size_t steps = 0; c && (!out || steps < 10) && server_step(s);)
        steps++;
    bool moved = c && (!out || server_export(s, c, file));
    if (moved)
        show(c);
    return fclose(file) == 0 && moved;
}

int main(int argc, char **argv)
{
    server *s = server_create((server_options){.slots = 4, .cache_tokens = 128, .speculate = true});
    if (!s) {
        fprintf(stderr, "server: out of memory\n");
        return EXIT_FAILURE;
    }
    if (argc > 1) {
        bool moved = argc == 3 && move(s, argv[1], argv[2]);
        if (!moved)
            fprintf(stderr, "server: give \"export FILE\", or \"import FILE\" of such a file\n");
        server_destroy(s);
        return moved ? EXIT_SUCCESS : EXIT_FAILURE;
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
