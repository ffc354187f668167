/* logitkit: a whole sampler as bytes, to move a request to another process or machine.
 *
 * The bytes hold the settings, the lists, the history, the place in the random numbers,
 * and all that a rewind needs. They are the same on every platform, and every later
 * release reads them. docs/internals/architecture.md has the format.
 *
 * The rules at the top of logitkit.h hold here too.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_SAVE_H
#define LOGITKIT_SAVE_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/** `size` gets the number of bytes. They are written only if `capacity` is enough,
 * so call it first with NULL and 0; any other capacity that is too small is
 * LK_ERR_ARGUMENT. */
LK_CHECKED lk_status lk_sampler_save(const lk_sampler *s, void *bytes, size_t capacity,
                                     size_t *size);

/* The next two refuse bytes that are not all of one saved sampler: LK_ERR_FORMAT,
 * LK_ERR_VERSION, LK_ERR_TRUNCATED or LK_ERR_DAMAGED. */

/** The vocabulary to create a sampler with. */
LK_CHECKED lk_status lk_saved_vocab(const void *bytes, size_t size, size_t *vocab);

/** Makes `s` the sampler that was saved. It allocates, in proportion to `size` and V.
 *
 * The bytes do not hold what a sampler only points to, nor a secret: a dense bias,
 * diversity's embeddings, the caller's stages with their contexts, a watermark's key.
 * Give those to `s` first, and it keeps them. It must match the saved sampler: in
 * whether it has a dense bias, in its watermark's settings, in its stages' names, places,
 * top_k and order, and in its vocabulary. Otherwise it is LK_ERR_MISMATCH. */
LK_CHECKED lk_status lk_sampler_restore(lk_sampler *s, const void *bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif
