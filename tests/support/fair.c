#include "support/fair.h"

#include <math.h>

#include "support/runner.h"

void expect_fair(const size_t *seen, const double *probs, size_t bins, size_t draws)
{
    double chi_square = 0;
    double freedom = -1;
    for (size_t bin = 0; bin < bins; bin++) {
        double expected = probs[bin] * (double)draws;
        double excess = (double)seen[bin] - expected;
        EXPECT(expected > 0 || seen[bin] == 0, "bin %zu has no probability, but was drawn", bin);
        chi_square += expected > 0 ? excess * excess / expected : 0;
        freedom += expected > 0;
    }
    double variance = 2 / (9 * freedom);
    double z = (cbrt(chi_square / freedom) - (1 - variance)) / sqrt(variance);
    EXPECT(fabs(z) < 5, "chi-square is %g with %g degrees of freedom", chi_square, freedom);
}
