/* Random settings, lists and histories. A seed gives the same on every platform. */
#ifndef TESTS_SUPPORT_ORACLE_CHOICES_H
#define TESTS_SUPPORT_ORACLE_CHOICES_H

#include "support/oracle/twin.h"
#include "support/rows.h"

/* The few tokens that histories and lists are mostly made of, so that they repeat and meet. */
typedef struct {
    size_t vocab, count;
    int32_t ids[12];
    bool wild; /* values may be any bits, and ids out of range */
} palette;

/* With a row, the palette favours tokens that are likely in it. */
palette choose_palette(rng *r, size_t vocab, const test_row *row);

int32_t choose_token(rng *r, const palette *p);

/* Text that repeats itself, and at times the end of the history. */
void choose_text(rng *r, const palette *p, const model *m, int32_t *tokens, size_t n);

/* A valid value: mostly one that people use, at times an extreme. */
double choose_value(rng *r, lk_param param, size_t vocab);

void choose_param(rng *r, twin *t, lk_param param);
void choose_order(rng *r, twin *t);
void choose_list(rng *r, twin *t, const palette *p); /* replaces one of the six */
void choose_prompt(rng *r, twin *t, const palette *p, size_t n);

/* Turns on a few stages, in some order. */
void choose_stages(rng *r, twin *t);

/* Turns on some bans and edits, and gives them a history. */
void choose_edits(rng *r, twin *t, const palette *p);

/* The promise about flush-to-zero leaves out subnormal edits. This undoes the settings that
 * can make one. */
void avoid_subnormal_edits(twin *t);

#endif
