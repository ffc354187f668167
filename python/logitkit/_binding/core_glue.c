/* Calls that the Python package needs beside the library's own. declare.py includes this file in
 * the module `_core`. */
#include <logitkit/logitkit.h>
#include <logitkit/score.h>

#include "base/scores.h"

static lk_status score_row(lk_sampler *s, const lk_row *row, lk_workspace *ws, lk_scores *all,
                           size_t i)
{
    const lk_scores one = lk_scores_of_row(all, i);
    return lk_score(s, row, ws, &one);
}

/* A draw and its accept are one call: that is quicker, and Ctrl-C cannot come between them.
 * It returns the token, or minus the status. */
static int32_t sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, bool accept)
{
    int32_t token;
    lk_status status = lk_sample(s, row, ws, &token);
    if (status == LK_OK && accept)
        status = lk_sampler_accept(s, token);
    return status == LK_OK ? token : -(int32_t)status;
}
