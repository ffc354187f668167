/* The oracle's whole step, held against the library stage by stage.
 *
 * After each stage the library is asked for its survivors, through a clone whose
 * later stages are off. They must be the oracle's, or else differ only by tokens
 * that the oracle itself finds within the margin of a boundary. The oracle then goes
 * on from the library's side of that boundary, so one excuse hides nothing later. */
#ifndef TESTS_SUPPORT_ORACLE_STEP_H
#define TESTS_SUPPORT_ORACLE_STEP_H

#include "support/oracle/ranking.h"
#include "support/oracle/twin.h"
#include "support/rows.h"

/* How often the margin was needed. */
typedef struct {
    size_t steps, failed_steps, cuts, excused_cuts;
} tally;

typedef struct {
    const char *name;
    run survivors;
    bool greedy;
} stage_result;

typedef struct {
    twin *t;
    const test_row *row;
    lk_workspace *ws;

    lk_status status;
    float *edited;
    bool lifted; /* bans yielded */

    /* The rest is set only with LK_OK. */
    ranking ranks;
    size_t stage_count;
    stage_result stages[STAGE_COUNT + 1];
    run survivors;
    double total; /* run_total of the survivors */
} oracle_step;

/* Uses up no random number. */
oracle_step oracle_step_run(twin *t, const test_row *row, lk_workspace *ws, tally *count);
void oracle_step_free(oracle_step *step);

/* Fails if more than `share` of the cuts needed the margin, or most steps had no result. */
void expect_few_excuses(const tally *count, double share);

/* Fails the test, and prints the settings. */
#define STEP_EXPECT(step, condition, ...) \
    ((condition) ? (void)0 : (twin_describe((step)->t), FAIL(__VA_ARGS__)))

#endif
