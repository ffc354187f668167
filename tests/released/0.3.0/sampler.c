/* A saved sampler with all that release 0.3.0 added to the format opens whole: the new lists and
 * parameters, a thought that is half ended, and the parameters that its last request named.
 * With an argument, this program writes such a file. */
#include <logitkit/request.h>
#include <logitkit/save.h>
#include <stdio.h>
#include <stdlib.h>

enum { VOCAB = 12, THINK = 9, END = 10 };

static const float logits[VOCAB] = {1, 2, 0, 3, 2.5F, -1, 0.5F, 2, 1.5F, -9, -9, -9};
static const lk_row row = {.logits = logits, .count = VOCAB};
static unsigned char bytes[4096];

static void must(bool succeeded)
{
    if (!succeeded) {
        printf("a call failed\n");
        exit(1);
    }
}

static void generate(lk_sampler *s, int steps)
{
    for (int32_t token; steps > 0; steps--) {
        must(lk_sample(s, &row, NULL, &token) == LK_OK && lk_sampler_accept(s, token) == LK_OK);
        printf(" %d%s", token, lk_sampler_in_reasoning(s) ? "*" : "");
    }
    printf("\n");
}

static void set_list(lk_sampler *s, lk_list_name name, lk_token_list list)
{
    must(lk_sampler_set_list(s, name, &list) == LK_OK);
}

static void ask(lk_sampler *s, const lk_field *fields, size_t n)
{
    const lk_field usual = {.name = "top_k", .number = 6};
    lk_request request = {sizeof request, "vllm", fields, n, .defaults = &usual, 1};
    must(lk_sampler_set_request(s, &request) == LK_OK);
}

static void write_sample(lk_sampler *s, const char *path)
{
    must(lk_sampler_set(s, LK_REASONING_SOFT_BIAS, 0.5) == LK_OK);
    ask(s,
        (lk_field[]){{.name = "reasoning_soft_budget", .number = 3},
                     {.name = "reasoning_budget", .number = 6},
                     {.name = "seed", .number = 77}},
        3);
    set_list(s, LK_LIST_REASONING_START, (lk_token_list){(int32_t[]){THINK}, 1});
    set_list(s, LK_LIST_REASONING_END, (lk_token_list){(int32_t[]){END}, 1});
    set_list(s, LK_LIST_REASONING_OTHER_ENDS,
             (lk_token_list){(int32_t[]){11, 5}, 1, (size_t[]){2}});
    set_list(s, LK_LIST_REASONING_MESSAGE, (lk_token_list){(int32_t[]){2, 5, 6}, 3});
    must(lk_sampler_prompt(s, (int32_t[]){4, THINK}, 2) == LK_OK);
    generate(s, 7);
    size_t size;
    FILE *file = fopen(path, "wb");
    must(file && lk_sampler_save(s, bytes, sizeof bytes, &size) == LK_OK &&
         fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void print_settings(const lk_sampler *s)
{
    for (int param = 0; param <= LK_REASONING_SOFT_BIAS; param++) {
        double value = 0;
        must(lk_sampler_get(s, (lk_param)param, &value) == LK_OK);
        printf("%g ", value);
    }
    for (int name = LK_LIST_REASONING_OTHER_ENDS; name <= LK_LIST_REASONING_MESSAGE; name++) {
        lk_token_list list = {0};
        must(lk_sampler_get_list(s, (lk_list_name)name, &list) == LK_OK);
        printf("\nlist %d has %zu, from %d", name, list.n, list.tokens[0]);
    }
    printf("\n");
}

int main(int argc, char **argv)
{
    lk_sampler *s;
    must(lk_sampler_create(VOCAB, 0, &s) == LK_OK);
    if (argc > 1) {
        write_sample(s, argv[1]);
    } else {
        FILE *file = fopen("version1.sampler", "rb");
        must(file != NULL);
        const size_t size = fread(bytes, 1, sizeof bytes, file);
        must(fclose(file) == 0 && lk_sampler_restore(s, bytes, size) == LK_OK);
    }
    print_settings(s);
    generate(s, 12);
    ask(s, NULL, 0); /* which resets the soft budget, and keeps its bias */
    print_settings(s);
    lk_sampler_destroy(s);
    return 0;
}
