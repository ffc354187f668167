/* The oracle's stages, in float64 over a full sort. */
#ifndef TESTS_SUPPORT_ORACLE_STAGES_H
#define TESTS_SUPPORT_ORACLE_STAGES_H

#include "support/oracle/model.h"
#include "support/oracle/ranking.h"

/* The promise: every cumulative probability is this close to float64. */
#define MARGIN 4e-6

/* What a mean of logits, or an entropy, may be off by. Each is a sum of
 * probabilities times exponents, which reach about 28 before weights are 0. */
#define MOMENT_MARGIN(value) (MARGIN * (4 + fabs(value)))

/* Mirostat's cut, which has no place in the order. */
#define STAGE_MIROSTAT ((lk_stage)STAGE_COUNT)

/* Pushes the quantities that a stage compares to the edge of their margins.
 * Each is -1, 0 or 1, and all zeros give the exact result. */
typedef struct {
    int threshold;
    int mean; /* only typical has one */
} lean;

/* Whether the settings give the stage anything to do. */
bool oracle_stage_is_on(const model *m, lk_stage stage);

/* The temperature that the temperature stage picks; it may be 0. */
double oracle_temperature(const model *m, const ranking *r, run in, lean l);

/* The survivors of any other stage. XTC is taken to have won its coin toss. */
run oracle_cut(const model *m, double mu, const ranking *r, run in, lk_stage stage, lean l);

typedef enum { CUT_EXACT, CUT_WITHIN_MARGIN, CUT_WRONG } cut_verdict;

/* Judges the survivors that the library claims for a stage. */
cut_verdict oracle_judge_cut(const model *m, double mu, const ranking *r, run in, lk_stage stage,
                             run claimed);

#endif
