/* Everything that a step or a kernel returns, folded into a digest. */
#ifndef TESTS_SUPPORT_OUTPUTS_H
#define TESTS_SUPPORT_OUTPUTS_H

#include <logitkit/logitkit.h>

/* Uses up random numbers. Returns the last token drawn, or -1 if the step fails. */
int32_t digest_step(uint64_t *digest, lk_sampler *s, const lk_row *row, lk_workspace *ws);

/* The kernels that judge a whole row. */
void digest_kernels(uint64_t *digest, const lk_row *row, lk_workspace *ws);

#endif
