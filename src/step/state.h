/* The state of one sampling step, and the functions of src/step from the lowest layer up. A file
 * calls only those listed before it.
 *
 * A step *holds* exact logits for some tokens, or for all. The others are its *rest* (rest.h). A
 * try runs the stages on the held tokens, and *settles* the step if the rest cannot change the
 * result. */
#ifndef LK_STEP_STATE_H
#define LK_STEP_STATE_H

#include "base/lazy_row.h"
#include "select/workspace.h"
#include "step/plan.h"
#include "step/rest.h"

typedef enum {
    LK_PHASE_BAN,     /* may drop tokens, and starts from raw logits: so the bias too */
    LK_PHASE_PENALTY, /* moves logits and drops none */
    LK_PHASE_STAGE,   /* drops survivors, or sets the temperature */
    LK_PHASE_CUSTOM   /* has replaced the survivors by those that it announced */
} lk_phase_kind;

/* Watches a step for the trace. It must leave the step as it found it. */
typedef struct lk_observer lk_observer;
struct lk_observer {
    /* After each phase that is in use. */
    void (*after)(lk_observer *observer, const lk_step *step, lk_phase_kind kind, const char *name,
                  lk_scratch scratch);
    /* Before some of the survivors, with new logits, replace them all. */
    void (*announce)(lk_observer *observer, const lk_step *step, const lk_list *kept);
};

typedef struct {
    /* Turns the fast paths off, so that every token is banned and edited in a view. An observer and
     * an origin need this. */
    bool as_row;
    lk_observer *observer; /* or NULL */

    /* Penalties that multiply act on logit - origin. Beam search uses it to penalise logprobs. */
    float origin;

    /* It runs a speculative draft's row, so it records nothing for adaptive-p to learn from. */
    bool is_draft;

    /* Raw logprobs will follow. They need all of a lazy row, so screening it would be wasted. */
    bool needs_raw_row;

    /* Only the drawn token is wanted, so the step may stop while other survivors are in doubt. */
    bool only_draws;
    const double *u; /* where it draws; NULL for the sampler's own random number */
} lk_step_options;

#define LK_PLAIN_STEP ((lk_step_options){0})

/* It points into itself, so it must stay where it was begun. */
struct lk_step {
    lk_sampler *s;
    lk_workspace *ws;
    lk_step_options options;
    lk_forcing forcing;
    lk_plan plan;

    /* The row as it was given. `row` has the bitmask, and the logits if they are dense. */
    lk_view row;
    const lk_sparse *sparse; /* or NULL */
    lk_lazy_row *lazy;       /* or NULL */

    /* The held tokens, which bans and edits change: a list with -inf for a ban, or else a view. */
    bool in_list;
    lk_list list;
    lk_view view;
    bool holds_bounds; /* the view has a lazy row's upper bounds, in place of logits */
    lk_rest rest;      /* what it knows of all others */

    lk_run whole;   /* the tokens that are not banned */
    lk_run run;     /* the survivors */
    bool greedy;    /* the temperature stage has kept one token */
    bool yielded;   /* bans_yield has lifted the bans */
    float raw_best; /* NaN unless the workspace's maxima are those of the raw row */
};

static inline void lk_step_report(const lk_step *step, lk_phase_kind kind, const char *name,
                                  lk_scratch scratch)
{
    if (step->options.observer)
        step->options.observer->after(step->options.observer, step, kind, name, scratch);
}

/* ---- bans.c ---- */

/* After bans_yield has lifted the others, this applies only the bitmask and the allowed ids. */
void lk_step_ban(lk_step *step, lk_scratch scratch);

/* Whether the bitmask and the allowed ids let through any token but those of a list. */
bool lk_step_allows_others(const lk_step *step, const lk_list *listed);

/* ---- editor.c, which editor.h declares; and edits.c ---- */

void lk_step_edit(lk_step *step, lk_scratch scratch);

bool lk_step_edits_may_raise(const lk_step *step);

/* An upper bound after the edits, for any token outside `listed` whose raw logit is at most
 * `bound`. */
float lk_step_edited_bound(lk_step *step, const lk_list *listed, float bound, lk_scratch scratch);

/* ---- held.c ---- */

/* These set the held tokens. lk_step_hold copies a short list to the workspace, and lays a long one
 * out as a dense row with -inf for all other tokens, as lk_step_lay_out always does. */
void lk_step_hold_view(lk_step *step, lk_view view);
void lk_step_hold(lk_step *step, const lk_list *list, lk_rest rest);
void lk_step_lay_out(lk_step *step, const lk_list *list);

/* Checks a sparse row and copies it, in its own order, to the scratch. */
lk_status lk_step_read_sparse(const lk_step *step, lk_list *list, lk_rest *rest,
                              lk_scratch *scratch);

/* Holds the raw logits of a dense or sparse row. */
lk_status lk_step_load(lk_step *step, lk_scratch scratch);

/* Makes `whole` and `run` from the held tokens. Fails if one is NaN, or all are banned. */
lk_status lk_step_scan(lk_step *step, bool skip_nan);

/* For a forced token, in place of loading and scanning. Fails if the bitmask bans it. */
lk_status lk_step_force(lk_step *step, lk_scratch scratch);

/* Bans and edits what is held. A view needs the scratch until it is scanned. */
void lk_step_ban_and_edit(lk_step *step, lk_scratch *scratch);

/* The same, followed by lk_step_scan. */
lk_status lk_step_prepare(lk_step *step, lk_scratch scratch);

/* For a stage that changes logits: makes `list` the whole row from here on. */
lk_status lk_step_replace(lk_step *step, lk_list *list, double temperature);

/* ---- stages.c and plan.c, which plan.h declares; and custom.c ---- */

void lk_step_top_k(lk_step *step, size_t k, lk_scratch scratch);

/* Runs the caller's stages that follow a stage of ours, or LK_BEFORE_ALL. */
lk_status lk_step_run_custom_after(lk_step *step, int id, lk_scratch scratch);

/* ---- pipeline.c ---- */

/* The first runs the caller's stages that precede all of ours, and the second every other stage.
 * LK_ERR_INCOMPLETE if one needs tokens that are not held. The rest may still matter after
 * LK_OK. */
lk_status lk_step_run_first_stages(lk_step *step, lk_scratch scratch);
lk_status lk_step_run_stages(lk_step *step, lk_scratch scratch);

/* Runs both after a scan. True if that settles the step: `status` and the survivors are then the
 * whole row's, apart from survivors of weight 0. False if it takes more tokens. */
bool lk_step_try(lk_step *step, lk_status *status, lk_scratch scratch);

/* ---- providers.c and screen.c, which providers.h declares; and shortlist.c ---- */

/* Tries to run the whole step on a few tokens. False leaves it to be run on the whole row. */
bool lk_step_shortlist(lk_step *step, lk_status *status, lk_scratch scratch);

#endif
