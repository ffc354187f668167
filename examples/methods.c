/* Contrastive decoding, beam search and speculation, each as an engine's loop.
 *
 * The models are toys that know which letter follows the last three in a text. The small one looks
 * at one letter only. Tokens are letters, and a full stop ends the output. */
#include <logitkit/methods.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VOCAB = 128, LARGE = 3, SMALL = 1, MAX_TOKENS = 40, BEAMS = 4, DRAFTED = 3 };

static const char known[] = "the cat sat on the mat. the cat saw a rat. a dog sat on the log.";
static const char prompt[] = "the c";

typedef struct {
    char letters[sizeof prompt + MAX_TOKENS + DRAFTED];
} text;

static void must(lk_status status)
{
    if (status != LK_OK) {
        fprintf(stderr, "methods: %s\n", lk_status_string(status));
        exit(1);
    }
}

static lk_row run_model(size_t order, const text *so_far, float logits[VOCAB])
{
    const char *context = strchr(so_far->letters, 0) - order;
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = -12;
    for (const char *at = known; at[order]; at++) {
        float *logit = &logits[(size_t)at[order]];
        if (strncmp(at, context, order) == 0)
            *logit = *logit < 0 ? 0 : *logit + 0.4f;
    }
    return (lk_row){.logits = logits, .count = VOCAB};
}

static void append(text *t, int32_t token)
{
    t->letters[strlen(t->letters)] = (char)token;
}

static bool goes_on(const text *t)
{
    return !strchr(t->letters, '.') && strlen(t->letters) < strlen(prompt) + MAX_TOKENS;
}

/* The contrast is a row like any other, so the sampler's penalties and stages still apply. */
static text contrastive(lk_sampler *sampler, lk_workspace *ws, text t)
{
    while (goes_on(&t)) {
        float large[VOCAB], small[VOCAB], scores[VOCAB];
        lk_row expert = run_model(LARGE, &t, large), amateur = run_model(SMALL, &t, small);
        int32_t token;
        must(lk_contrast_logits(&expert, &amateur, ws, 0.1, 0.5, scores));
        must(lk_sample(sampler, &(lk_row){.logits = scores, .count = VOCAB}, ws, &token));
        must(lk_sampler_accept(sampler, token));
        append(&t, token);
    }
    return t;
}

static text beam_search(lk_sampler *sampler, lk_workspace *ws, text t)
{
    lk_beam_settings settings = {
        .size = sizeof settings, .width = BEAMS, .max_tokens = MAX_TOKENS, .length_penalty = 1};
    lk_beams *beams;
    must(lk_beams_create(sampler, &settings, &beams));

    text caches[BEAMS] = {t};
    for (size_t live = 1; live > 0;) {
        float logits[BEAMS][VOCAB];
        lk_row rows[BEAMS];
        int32_t parents[BEAMS], tokens[BEAMS];
        for (size_t i = 0; i < live; i++)
            rows[i] = run_model(LARGE, &caches[i], logits[i]);
        must(lk_beams_advance(beams, rows, live, ws, parents, tokens));
        live = lk_beams_live(beams);

        text old[BEAMS];
        memcpy(old, caches, sizeof old);
        for (size_t i = 0; i < live; i++) {
            caches[i] = old[parents[i]];
            append(&caches[i], tokens[i]);
        }
    }
    lk_hypothesis best = {.size = sizeof best};
    must(lk_beams_get_finished(beams, 0, &best));
    for (size_t i = 0; i < best.length; i++)
        append(&t, best.tokens[i]);
    lk_beams_destroy(beams);
    return t;
}

static text speculative(lk_sampler *target, lk_workspace *ws, text t)
{
    lk_sampler *drafter;
    lk_workspace *second;
    must(lk_sampler_clone(target, &drafter));
    must(lk_workspace_create(VOCAB, &second));
    while (goes_on(&t)) {
        float small[DRAFTED][VOCAB], large[DRAFTED + 1][VOCAB];
        lk_row draft_rows[DRAFTED], rows[DRAFTED + 1];
        int32_t tokens[DRAFTED], next;
        text ahead = t;
        rows[0] = run_model(LARGE, &ahead, large[0]); /* an engine gets all four in one pass */
        for (size_t i = 0; i < DRAFTED; i++) {
            draft_rows[i] = run_model(SMALL, &ahead, small[i]);
            must(lk_sample(drafter, &draft_rows[i], ws, &tokens[i]));
            must(lk_sampler_accept(drafter, tokens[i]));
            append(&ahead, tokens[i]);
            rows[i + 1] = run_model(LARGE, &ahead, large[i + 1]);
        }
        lk_draft draft = {.size = sizeof draft,
                          .tokens = tokens,
                          .n = DRAFTED,
                          .rows = draft_rows,
                          .sampler = drafter,
                          .ws = second};
        size_t accepted;
        must(lk_verify_draft(target, rows, ws, &draft, &accepted, &next));
        for (size_t i = 0; i <= accepted && goes_on(&t); i++)
            append(&t, i < accepted ? tokens[i] : next);
    }
    lk_workspace_destroy(second);
    lk_sampler_destroy(drafter);
    return t;
}

/* Returns whether the output is all in runs of four letters that the large model knows. */
static bool show(const char *name, text (*method)(lk_sampler *, lk_workspace *, text))
{
    lk_sampler *sampler;
    lk_workspace *ws;
    text t = {{0}};
    must(lk_workspace_create(VOCAB, &ws));
    must(lk_sampler_create(VOCAB, 1, &sampler));
    must(lk_sampler_set(sampler, LK_MIN_P, 0.05));
    must(lk_sampler_set_stop_tokens(sampler, &(int32_t){'.'}, 1));
    for (const char *letter = prompt; *letter; letter++) {
        must(lk_sampler_prompt(sampler, &(int32_t){*letter}, 1));
        append(&t, *letter);
    }
    t = method(sampler, ws, t);
    printf("%-22s %s\n", name, t.letters);
    lk_sampler_destroy(sampler);
    lk_workspace_destroy(ws);

    bool sound = true;
    for (const char *at = t.letters; at[LARGE]; at++)
        sound &= strstr(known, (char[]){at[0], at[1], at[2], at[3], 0}) != NULL;
    return sound;
}

int main(void)
{
    bool sound = show("contrastive decoding:", contrastive);
    sound &= show("beam search:", beam_search);
    sound &= show("speculation:", speculative);
    return !sound;
}
