/* llama.cpp's chain of samplers, as an order and as the parameters that it leaves off. */
#ifndef LK_REQUEST_CHAIN_H
#define LK_REQUEST_CHAIN_H

#include "request/fields.h"

/* Follows a field `samplers`, once every parameter is set. What it leaves out is turned off, but
 * for the parameters `kept`, whose stages then run last. `rule` says why it is refused. */
lk_status lk_chain_apply(lk_sampler *s, const lk_field *samplers, lk_param_set kept,
                         const char **rule);

/* Under mirostat the chain is a plain temperature, whatever was listed. */
void lk_chain_for_mirostat(lk_sampler *s);

#endif
