/* Who is reading the logits? */
#ifndef LOGITKIT_PLUGIN_CALLER_H
#define LOGITKIT_PLUGIN_CALLER_H

#include <stdbool.h>

/* Whether the call that returns to `caller` came from common_sampler_sample, directly or through
 * one helper. That function only copies the row and hands it to samplers, so it alone can be given
 * a row that is not computed yet. If it is renamed or its symbol stripped, this is never true. */
bool lkp_called_by_sampler(const void *caller);

#endif
