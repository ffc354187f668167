/* What a risk means for one token's bound. docs/internals/lm-head-index.md derives both numbers. */
#ifndef LK_HEAD_RISK_H
#define LK_HEAD_RISK_H

#include <stddef.h>

typedef struct {
    double cosine; /* that a token's error is taken not to pass, with the state */

    /* How fast the chance of a rounding error must fall with its size, in units of a cosine, for
     * that chance to hide in the cosine's. Infinite if the cosine is 1. */
    double decay;
} lk_allowance;

/* For a bound that fails with no more than this chance. */
lk_allowance lk_allowance_for(double chance, size_t coordinates);

#endif
