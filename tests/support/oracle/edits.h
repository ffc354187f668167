/* The oracle's bans and edits: each scans the whole history and rewrites the whole row. */
#ifndef TESTS_SUPPORT_ORACLE_EDITS_H
#define TESTS_SUPPORT_ORACLE_EDITS_H

#include "support/oracle/model.h"
#include "support/rows.h"

/* In the order that they run. */
typedef enum {
    BAN_BITMASK,
    BAN_ALLOWED_IDS,
    BAN_HISTORY_NGRAMS,
    BAN_SOURCE_NGRAMS,
    BAN_SEQUENCES,
    BAN_MIN_TOKENS,
    EDIT_BIAS,
    EDIT_REPETITION,
    EDIT_FREQUENCY_PRESENCE,
    EDIT_DRY,
    EDIT_COUNT
} edit_kind;

/* As the trace names them. */
extern const char *const edit_names[EDIT_COUNT];

/* One token's penalties, in float32. */
float oracle_repetition(float logit, float penalty);
float oracle_frequency_presence(float logit, uint32_t count, float frequency, float presence);

/* Applies one ban or edit to V logits. With `lifted`, bans that yield do nothing. */
void oracle_edit(const model *m, const lk_row *row, edit_kind kind, bool lifted, float *logits);

/* Applies them all, and judges the result. `lifted` tells whether bans yielded. */
lk_status oracle_edited(const model *m, const test_row *t, float *logits, bool *lifted);

/* LK_ERR_NAN, LK_ERR_EMPTY or LK_OK, for logits whose bans are already -inf. */
lk_status oracle_judge(const float *logits, size_t count);

#endif
