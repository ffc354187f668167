/* llama.cpp's top-p on a whole row, without its sort of the whole row. */
#ifndef LOGITKIT_PLUGIN_NUCLEUS_H
#define LOGITKIT_PLUGIN_NUCLEUS_H

#include "shortlist.h"

/* Leaves in the list what llama.cpp's top-p would. False, with the list as it was, unless the list
 * has every token, unsorted, with no extreme logit and no tie that matters. */
bool lkp_nucleus(lkp_scratch *scratch, float p, llama_candidates *list);

#endif
