/* logitkit: the LM head's index in files, and all of its set-up in one call.
 *
 *     lk_head_setup setup = {.size = sizeof setup, .decode = run_model, .context = model};
 *     lk_head_open_or_build(&weights, LK_HEAD_RISK, &setup, &head);
 *
 * These are the library's only calls that use files. Paths are UTF-8 on Windows too. After
 * LK_ERR_FILE, errno says why; it is ENOSYS where the system is neither POSIX nor Windows.
 * The rules of logitkit.h and head.h hold. docs/guides/lm-head.md has an example.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_CACHE_H
#define LOGITKIT_CACHE_H

#include <logitkit/head.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Replaces the file in one step, so that readers get the old index or the new one, whole. That
 * holds with several writers, a full disk or a kill. The next save in that folder removes what a
 * killed process has left. A symbolic link is replaced, not followed. A path that leads to
 * something other than a regular file is LK_ERR_ARGUMENT. */
LK_CHECKED lk_status lk_head_save(const lk_head *head, const char *path);

/** lk_head_open on a file. The head has its own copy of the bytes, and the caller destroys it. */
LK_CHECKED lk_status lk_head_load(const lk_head_weights *weights, const char *path, lk_head **out);

#define LK_HEAD_MAX_TEXTS 16   /* that `decode` is given at once */
#define LK_HEAD_TEXT_LENGTH 34 /* tokens in each */

typedef struct {
    size_t size; /**< set to sizeof(lk_head_setup) */

    /** Runs the model on one more token of each of n texts, and writes their n hidden states and
     * their n rows of logits, end to end. Returning false gives LK_ERR_CALLBACK. At position 0
     * the texts are new: clear the KV cache, and use BOS in place of the tokens if the model needs
     * it. It is called only for a build, on the calling thread. NULL forbids a build. */
    bool (*decode)(void *context, const int32_t *tokens, size_t n, size_t position, float *hidden,
                   float *logits);
    void *context;
    size_t batch; /**< the greatest n that it takes; 0 means 1 */

    const lk_head_build_options *options; /**< optional: the seed, threads and progress */

    /** The cache's folder, which is made if need be. NULL is the user's, and "" is no cache. */
    const char *folder;

    /** A save first removes the indexes that were used longest ago, until the folder's take no
     * more than this with the new one. 0 means 2 GiB. */
    uint64_t max_bytes;

    bool built;  /**< out: the index did not come from the cache */
    bool cached; /**< out: it is there now */
} lk_head_setup;

/** Opens the cached index of these weights, risk and seed. If it is missing or of no use, lets the
 * model write text for sample states, builds the index and saves it: seconds of work. Without
 * `decode` that is LK_ERR_FILE instead. A cache that cannot be written is no error, and nothing
 * that is saved comes from a user's text. The caller destroys the head. */
LK_CHECKED lk_status lk_head_open_or_build(const lk_head_weights *weights, double risk,
                                           lk_head_setup *setup, lk_head **out);

#ifdef __cplusplus
}
#endif

#endif
