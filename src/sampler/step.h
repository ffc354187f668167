/* One step: a row, through a sampler's bans, edits and stages, to its survivors. */
#ifndef LK_SAMPLER_STEP_H
#define LK_SAMPLER_STEP_H

#include "sampler/sampler.h"
#include "select/cuts.h"

typedef enum {
    LK_PHASE_START,   /* before any ban; again if the bans yield */
    LK_PHASE_BAN,     /* may drop tokens, and starts from raw logits: so the bias too */
    LK_PHASE_PENALTY, /* moves logits and drops none */
    LK_PHASE_STAGE,
    LK_PHASE_SEQUEL /* the phase before has gone on to move its survivors' logits */
} lk_phase_kind;

/* Told after each phase that is in use. It must leave the step as it found it. */
typedef struct lk_observer lk_observer;
struct lk_observer {
    void (*after)(lk_observer *observer, const lk_step *step, lk_phase_kind kind, const char *name);
};

/* It points into itself, so it must stay where it was opened. */
struct lk_step {
    lk_sampler *s;
    lk_workspace *ws;
    lk_observer *observer; /* or NULL */
    lk_view row;           /* under the bitmask alone */
    lk_view view;          /* under all bans and edits */
    lk_run whole;          /* the tokens that are not banned */
    lk_run run;            /* the survivors */
    bool greedy;           /* the temperature stage has kept one token */
    bool yielded;          /* bans_yield has lifted the bans */
    float origin;          /* the logit that the repetition penalty takes for 0 */
};

static inline void lk_step_report(const lk_step *step, lk_phase_kind kind, const char *name)
{
    if (step->observer)
        step->observer->after(step->observer, step, kind, name);
}

/* Checks the arguments, applies the bans and edits, and scans the row. Nothing later can fail. */
lk_status lk_step_open(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                       lk_observer *observer);

/* The same, with edits that act as they would on logits less `origin`. That changes only the
 * repetition penalty, since every other edit adds. */
lk_status lk_step_open_about(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                             float origin);

/* The parts of lk_step_open. Once they have yielded, only the bans that never yield apply. */
void lk_step_ban(lk_step *step);
void lk_step_edit(lk_step *step);
lk_status lk_step_scan(lk_step *step);

void lk_step_run_stages(lk_step *step);

/* lk_step_open with no observer, then the stages. */
lk_status lk_step_run(lk_step *step, lk_sampler *s, const lk_row *row, lk_workspace *ws);

/* Lets mirostat know of a survivor that was chosen. */
void lk_step_choose(lk_step *step, int32_t token);

/* Draws, and lets mirostat know. */
int32_t lk_step_draw(lk_step *step, double u);

/* The same with the sampler's own random number, which it uses up. */
int32_t lk_step_sample(lk_step *step);

#endif
