/* A digest of a text's first tokens that is the same in every process, and follows each change at a
 * constant cost for each token. It is the sum of hash(token i) * BASE^i, modulo 2^64.
 *
 * It grows only when it is asked for, so a history that nobody compares pays nothing. */
#ifndef LK_HISTORY_DIGEST_H
#define LK_HISTORY_DIGEST_H

#include "base/hash.h"
#include "history/text.h"

#define LK_DIGEST_BASE 0x9e3779b97f4a7c15U
#define LK_DIGEST_INVERSE 0xf1de83e19937733dU /* their product is 1 */

typedef struct {
    size_t length;
    uint64_t sum, power; /* BASE^length */
} lk_prefix_digest;

/* All zero is that of no tokens. */
typedef struct {
    lk_prefix_digest all;
    lk_prefix_digest kept; /* of the tokens before those last forgotten; never longer than `all` */
} lk_text_digest;

/* Placeholders differ by their slots, which are no part of the text. */
static inline uint64_t lk_digest_term(const lk_text *text, size_t position)
{
    const int32_t token = lk_token_at(text, position);
    return lk_mix(token < 0 ? 1 : (uint64_t)token + 2);
}

static inline void lk_digest_move(lk_prefix_digest *digest, const lk_text *text, size_t length)
{
    if (digest->length == 0)
        digest->power = 1;
    for (; digest->length < length; digest->power *= LK_DIGEST_BASE)
        digest->sum += lk_digest_term(text, digest->length++) * digest->power;
    while (digest->length > length) {
        digest->power *= LK_DIGEST_INVERSE;
        digest->sum -= lk_digest_term(text, --digest->length) * digest->power;
    }
}

static inline uint64_t lk_digest_of(lk_text_digest *digest, const lk_text *text)
{
    lk_digest_move(&digest->all, text, text->length);
    return digest->all.sum;
}

/* These two come before the text itself changes. */

static inline void lk_digest_truncate(lk_text_digest *digest, const lk_text *text, size_t length)
{
    lk_digest_move(&digest->all, text, lk_least(digest->all.length, length));
    lk_digest_move(&digest->kept, text, lk_least(digest->kept.length, length));
}

static inline void lk_digest_forget(lk_text_digest *digest, const lk_text *text, size_t keep,
                                    size_t n)
{
    if (digest->all.length <= keep + n) {
        lk_digest_truncate(digest, text, keep);
        return;
    }
    lk_digest_move(&digest->kept, text, keep);
    lk_prefix_digest dropped = digest->kept;
    lk_digest_move(&dropped, text, keep + n);
    uint64_t shift = 1;
    for (size_t i = 0; i < n; i++)
        shift *= LK_DIGEST_INVERSE;
    digest->all = (lk_prefix_digest){digest->all.length - n,
                                     digest->kept.sum + (digest->all.sum - dropped.sum) * shift,
                                     digest->all.power * shift};
}

#endif
