/* Generations under random settings, with every call that reads or moves a sampler. */
#include "inputs.h"

enum { GENERATIONS = 900, STEPS = 12, ROWS = 3 };

static row_memory memory[ROWS];
static float values[MOST_VOCAB];

static lk_status draw_with_logprobs(lk_sampler *s, const lk_row *row, int32_t *token)
{
    int32_t ids[3];
    float top[3];
    FENCED(lk_logprobs, l);
    l.it = (lk_logprobs){.size = sizeof l.it, .top_n = 3, .top_ids = ids, .top_logprobs = top};
    l.it.mode = (lk_logprobs_mode)below(2);
    lk_status status = lk_sample_logprobs(s, row, NULL, token, &l.it);
    check_fence(l.fence);
    if (status == LK_OK) {
        printf(" rank%zu", l.it.rank);
        print_ids(ids, l.it.top_count);
    }
    return status;
}

static void draw(lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    int32_t token;
    size_t way = below(10);
    if (!worked(way == 0   ? lk_sample_at(s, row, ws, (double)below(1000) / 1000, &token)
                : way == 1 ? draw_with_logprobs(s, row, &token)
                           : lk_sample(s, row, ws, &token)))
        return;
    printf(" %d", token);
    if (!one_in(8)) /* or else the next draw is a retry */
        MUST(lk_sampler_accept(s, token));
}

static void print_trace(lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    lk_trace_token best;
    FENCED(lk_trace, t);
    t.it = (lk_trace){.size = sizeof t.it, .n = 1, .tokens = &best};
    if (worked(lk_sample_trace(s, row, ws, &t.it))) {
        for (size_t i = 0; i < t.it.phase_count; i++)
            printf("%c%s:%zu", i ? '>' : ' ', t.it.phases[i].name, t.it.phases[i].survivors);
        printf("(%d %s)", best.id, best.dropped_by ? best.dropped_by : "stays");
    }
    check_fence(t.fence);
}

/* Floats may change in their last bits, so only what is whole about them is printed. */
static void look(lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    int32_t ids[3];
    size_t count, way = below(6);
    double entropy;
    if (way == 0) {
        print_trace(s, row, ws);
    } else if (way == 1) {
        if (worked(lk_entropy(s, row, ws, &entropy)))
            printf(" entropy%.1f", fabs(entropy));
    } else if (way < 4) {
        lk_row written = {.logits = values, .count = row->count};
        if (worked((way == 2 ? lk_edited : lk_distribution)(s, row, ws, values)) &&
            worked(lk_argmax(&written, ids)))
            printf(" best%d", ids[0]);
    } else if (worked(lk_survivors(s, row, ws, ids, NULL, 3, &count))) {
        printf(" of%zu", count);
        print_ids(ids, count < 3 ? count : 3);
    }
}

static lk_sampler *replaced(lk_sampler *s)
{
    lk_sampler *other;
    if (one_in(2)) {
        MUST(lk_sampler_clone(s, &other));
    } else {
        other = choose_sampler(lk_sampler_vocab(s));
        MUST(lk_sampler_copy(other, s));
    }
    lk_sampler_destroy(s);
    return other;
}

static lk_sampler *moved(lk_sampler *s)
{
    int32_t tokens[6];
    size_t length = lk_sampler_length(s), way = below(12);
    choose_tokens(tokens, COUNT(tokens), lk_sampler_vocab(s));
    if (way < 3)
        MUST(lk_sampler_rewind(s, below((length < 6 || way == 0 ? length : 6) + 1)));
    else if (way == 3)
        MUST(lk_sampler_seed(s, 7, (uint32_t)below(4)));
    else if (way == 4)
        MUST(lk_sampler_accept_n(s, tokens, below(COUNT(tokens) + 1)));
    else if (way == 5)
        MUST(lk_sampler_prompt(s, tokens, below(COUNT(tokens) + 1)));
    else if (way == 6)
        choose_setting(s, 0, below(LK_MIROSTAT_ETA + 1));
    else if (way == 7)
        choose_lists(s, lk_sampler_vocab(s));
    else if (way == 8)
        MUST(one_in(3) ? lk_sampler_reset(s) : lk_sampler_reserve(s, length + 500));
    else if (way == 9)
        MUST(lk_sampler_set_mu(s, 4));
    return way > 9 ? replaced(s) : s;
}

static void generate(size_t number, lk_workspace *ws)
{
    start_case("generation", number);
    size_t vocab = choose_vocab();
    lk_sampler *s = choose_sampler(vocab);
    lk_row rows[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        rows[i] = choose_row(&memory[i], vocab);
    for (size_t step = 0; step < STEPS; step++) {
        const lk_row *row = &PICK(rows);
        if (one_in(12))
            look(s, row, ws);
        draw(s, row, number % 2 ? ws : NULL);
        if (one_in(5))
            s = moved(s);
    }
    printf(" length%zu\n", lk_sampler_length(s));
    lk_sampler_destroy(s);
}

static void print_names(void)
{
    for (lk_param param = 0; param <= LK_MIROSTAT_ETA; param++) {
        lk_param found;
        const lk_param_info *info = lk_param_describe(param);
        MUST(lk_param_find(info->name, &found));
        printf("parameter %d: %s starts at %g\n", (int)found, info->name, info->initial);
    }
    for (lk_stage stage = 0; stage <= LK_STAGE_XTC; stage++)
        printf("stage %d: %s\n", (int)stage, lk_stage_name(stage));
}

int main(void)
{
    lk_workspace *ws;
    MUST(lk_workspace_create(MOST_VOCAB, &ws));
    print_names();
    for (size_t number = 0; number < GENERATIONS; number++)
        generate(number, ws);
    lk_workspace_destroy(ws);
    return 0;
}
