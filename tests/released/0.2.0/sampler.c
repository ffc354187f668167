/* A sampler that was saved in format version 1 opens whole, and goes on as it did then.
 * With an argument, this program writes such a file. */
#include <logitkit/save.h>
#include <stdio.h>

enum { VOCAB = 12 };

static const float logits[VOCAB] = {1, 2, 0, 3, 2.5F, -1, 0.5F, 2, 1.5F, 0, 1, 2.25F};
static const lk_row row = {.logits = logits, .count = VOCAB};
static unsigned char bytes[4096];

static void generate(lk_sampler *s, int steps)
{
    for (int32_t token; steps > 0 && lk_sample(s, &row, NULL, &token) == LK_OK; steps--) {
        lk_sampler_accept(s, token);
        printf(" %d", token);
    }
    printf("\n");
}

static int write_sample(lk_sampler *s, const char *path)
{
    lk_sampler_seed(s, 1234567890123, 7);
    lk_sampler_preset(s, "llama.cpp");
    lk_sampler_set(s, LK_REPETITION_PENALTY, 1.125);
    lk_sampler_set(s, LK_REASONING_BUDGET, 9);
    for (int name = LK_LIST_BIAS; name <= LK_LIST_REASONING_END; name++) {
        bool lengths = name >= LK_LIST_BANNED_SEQUENCES && name <= LK_LIST_SEQUENCE_BIAS;
        bool values = name == LK_LIST_BIAS || name == LK_LIST_SEQUENCE_BIAS;
        lk_token_list list = {
            (int32_t[]){name % VOCAB, 3, 4, 7, 1, 8, 11, 0}, name == LK_LIST_ALLOWED_IDS ? 8 : 2,
            lengths ? (size_t[]){2, 3} : NULL, values ? (float[]){0.5F, -1} : NULL};
        lk_sampler_set_list(s, (lk_list_name)name, &list);
    }
    lk_sampler_prompt(s, (int32_t[]){5, -100, 11, 3}, 4);
    lk_sampler_set(s, LK_ADAPTIVE_TARGET, 0.25);
    generate(s, 10);
    lk_sampler_set(s, LK_MIROSTAT, 2);
    generate(s, 20);
    lk_sampler_forget(s, 2, 3);
    lk_sampler_backtrack(s, 2);
    lk_sample(s, &row, NULL, &(int32_t){0});
    size_t size;
    FILE *file = fopen(path, "wb");
    return !file || lk_sampler_save(s, bytes, sizeof bytes, &size) != LK_OK ||
           fwrite(bytes, 1, size, file) != size || fclose(file) != 0;
}

static void print_list(const lk_sampler *s, int name)
{
    lk_token_list list = {0};
    lk_sampler_get_list(s, (lk_list_name)name, &list);
    printf("list %d:", name);
    for (size_t i = 0, at = 0; i < list.n; i++) {
        for (size_t j = 0; j < (list.lengths ? list.lengths[i] : 1); j++)
            printf(" %d", list.tokens[at++]);
        printf(" (%g)", list.values ? list.values[i] : 0);
    }
    printf("\n");
}

int main(int argc, char **argv)
{
    lk_sampler *s;
    if (lk_sampler_create(VOCAB, 0, &s) != LK_OK)
        return 1;
    if (argc > 1)
        return write_sample(s, argv[1]);
    FILE *file = fopen("version1.sampler", "rb");
    if (!file)
        return 1;
    size_t size = fread(bytes, 1, sizeof bytes, file);
    if (fclose(file) != 0 || lk_sampler_restore(s, bytes, size) != LK_OK)
        return 1;
    for (int param = 0; param <= LK_LOOP_ENDS_REASONING; param++) {
        double value = 0;
        lk_sampler_get(s, (lk_param)param, &value);
        printf("%g ", value);
    }
    printf("\n%zu tokens, %zu of prompt\n", lk_sampler_length(s), lk_sampler_prompt_length(s));
    for (int name = LK_LIST_BIAS; name <= LK_LIST_REASONING_END; name++)
        print_list(s, name);
    generate(s, 20);
    lk_sampler_rewind(s, 40);
    lk_sampler_set(s, LK_MIROSTAT, 0);
    generate(s, 20);
    lk_sampler_destroy(s);
    return 0;
}
