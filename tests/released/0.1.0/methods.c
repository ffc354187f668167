/* The kernels that pick tokens, and the methods with several rows. */
#include "inputs.h"

enum { CASES = 60, ROWS = 4, DIMENSION = 8 };

static row_memory memory[2 * ROWS];
static float values[MOST_VOCAB], embeddings[MOST_VOCAB * DIMENSION];
static lk_workspace *ws, *draft_ws;

static void choose_rows(lk_row *rows, size_t n, size_t vocab)
{
    for (size_t i = 0; i < n; i++)
        rows[i] = choose_row(&memory[i], vocab);
}

static void print_list(lk_status status, const int32_t *ids, const size_t *count)
{
    if (worked(status)) {
        printf(" of%zu", *count);
        print_ids(ids, *count < 3 ? *count : 3);
    }
}

/* Draws from the row that a call has written. */
static void print_draw(lk_status status, lk_sampler *s)
{
    int32_t token;
    lk_row row = {.logits = values, .count = lk_sampler_vocab(s)};
    if (worked(status) && worked(lk_sample(s, &row, ws, &token)))
        printf(" %d", token);
}

static void kernels(lk_sampler *s, size_t vocab)
{
    int32_t ids[40];
    size_t count;
    lk_row row = choose_row(memory, vocab);
    print_list(lk_top_k(&row, ws, 40, one_in(2), ids, NULL, &count), ids, &count);
    print_list(lk_top_p(&row, ws, 0.9, 0.8, ids, 40, &count), ids, &count);
    print_list(lk_min_p(&row, ws, 0.05, 1.2, ids, 40, &count), ids, &count);
    print_draw(lk_apply_bitmask(&row, values), s);
    print_draw(lk_log_softmax(&row, 0.7, values), s);
    choose_tokens(ids, 3, vocab);
    print_draw(
        lk_penalize(&row, ids, (uint32_t[]){1, 4, 2}, 3, &(lk_penalties){1.3f, 0.5f, 1}, values),
        s);
}

static void contrasts(lk_sampler *s, size_t vocab)
{
    lk_row rows[ROWS];
    choose_rows(rows, ROWS, vocab);
    print_draw(lk_contrast(&rows[0], &rows[1], ws, 0.1, 0.8, values), s);
    print_draw(lk_contrast_logits(&rows[0], &rows[1], ws, 0.05, 0.5, values), s);
    print_draw(lk_guidance(&rows[0], &rows[1], ws, 1.5, values), s);
    print_draw(lk_dola(&rows[0], &rows[1], ROWS - 1, ws, 0.1, values, NULL, NULL), s);
}

static void diversity(lk_sampler *s, size_t vocab)
{
    FENCED(lk_diversity, d);
    d.it = (lk_diversity){sizeof d.it, {embeddings, vocab, DIMENSION, 0, LK_F32}, 4, 1, 5};
    d.it.candidates += below(60);
    MUST(lk_sampler_set_diversity(s, &d.it));
    lk_row row = choose_row(memory, vocab);
    int32_t token, picks[3];
    for (size_t step = 0; step < 10 && worked(lk_sample(s, &row, ws, &token)); step++) {
        printf(" %d", token);
        MUST(lk_sampler_accept(s, token));
    }
    choose_tokens(picks, 3, vocab);
    print_draw(lk_diversify(&row, ws, &d.it, picks, 3, values), s);

    size_t count;
    lk_vectors candidates = {embeddings, 50, DIMENSION, 0, LK_F32};
    const float *relevance = &embeddings[below(1000)];
    print_list(lk_mmr(&candidates, relevance, NULL, ws, 0.6, 3, picks, NULL, &count), picks,
               &count);
    lk_vectors context = {relevance, 9, DIMENSION, 0, LK_F32};
    if (worked(lk_contrastive_search(&candidates, relevance, &context, ws, 0.6, &token, NULL)))
        printf(" %d", token);
}

static void beams(lk_sampler *s, size_t vocab)
{
    FENCED(lk_beam_settings, settings);
    settings.it = (lk_beam_settings){sizeof settings.it, ROWS, 5, 1, (lk_early_stopping)below(3)};
    lk_beams *search;
    MUST(lk_beams_create(s, &settings.it, &search));
    lk_row rows[ROWS];
    int32_t parents[ROWS], tokens[ROWS];
    do
        choose_rows(rows, lk_beams_live(search), vocab);
    while (lk_beams_live(search) > 0 &&
           worked(lk_beams_advance(search, rows, lk_beams_live(search), ws, parents, tokens)));
    for (size_t i = 0; i < lk_beams_finished(search); i++) {
        FENCED(lk_hypothesis, h);
        h.it = (lk_hypothesis){.size = sizeof h.it};
        MUST(lk_beams_get_finished(search, i, &h.it));
        check_fence(h.fence);
        printf(" %s", h.it.stopped ? "stopped" : "full");
        print_ids(h.it.tokens, h.it.length);
    }
    lk_beams_destroy(search);
}

/* Some of the draft's rows are the target's, so that some of its tokens are accepted. */
static void speculate(lk_sampler *s, lk_sampler *drafter, size_t vocab)
{
    lk_row rows[2 * ROWS], *draft_rows = &rows[ROWS];
    choose_rows(rows, COUNT(rows), vocab);
    int32_t tokens[ROWS - 1], token;
    for (size_t i = 0; i < COUNT(tokens); i++) {
        draft_rows[i] = one_in(3) ? draft_rows[i] : rows[i];
        if (!worked(lk_sample(drafter, &draft_rows[i], ws, &tokens[i])))
            return;
        MUST(lk_sampler_accept(drafter, tokens[i]));
    }
    FENCED(lk_draft, d);
    d.it = (lk_draft){sizeof d.it, tokens, COUNT(tokens), draft_rows, drafter, draft_ws};
    if (one_in(4))
        d.it.rows = NULL;
    size_t accepted;
    if (worked(lk_verify_draft(s, rows, ws, &d.it, &accepted, &token)))
        printf(" %zu+%d", accepted, token);
}

static void speculation(lk_sampler *s, size_t vocab)
{
    for (uint32_t round = 0; round < 3; round++) {
        lk_sampler *drafter;
        MUST(lk_sampler_clone(s, &drafter));
        MUST(lk_sampler_seed(drafter, 11, round));
        speculate(s, drafter, vocab);
        lk_sampler_destroy(drafter);
    }
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(lk_sampler *, size_t);
    } kinds[] = {{"kernels", kernels},
                 {"contrasts", contrasts},
                 {"diversity", diversity},
                 {"beams", beams},
                 {"speculation", speculation}};
    MUST(lk_workspace_create(MOST_VOCAB, &ws));
    MUST(lk_workspace_create(MOST_VOCAB, &draft_ws));
    for (size_t i = 0; i < COUNT(embeddings); i++)
        embeddings[i] = (float)below(2048) / 1024 - 1;
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        for (size_t number = 0; number < CASES; number++) {
            start_case(kinds[kind].name, number);
            size_t vocab = choose_vocab();
            lk_sampler *s = choose_sampler(vocab);
            kinds[kind].run(s, vocab);
            printf("\n");
            lk_sampler_destroy(s);
        }
    }
    lk_workspace_destroy(ws);
    lk_workspace_destroy(draft_ws);
    return 0;
}
