/* logitkit: decoding with several rows.
 *
 * The rules at the top of logitkit.h hold here too. Only lk_beams_create
 * allocates, except where a comment says so. docs/guides/decoding.md says when to use
 * each method.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_METHODS_H
#define LOGITKIT_METHODS_H

#include <logitkit/logitkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Contrasting two rows ------------------------------------------------ */

/* Each of these writes a row of `count` floats, for a sampler to take as its
 * logits. P is the softmax of the first row and Q of the other, each under its
 * own bitmask.
 *
 * - A token that the first row bans is -inf. ln Q is never taken below
 *   ln FLT_MIN, so a token that only the other row bans has a finite score.
 * - The rows may differ in type, but not in count: LK_ERR_ARGUMENT. Where two
 *   models pad one vocabulary differently, give both the vocabulary's count.
 * - LK_ERR_NAN or LK_ERR_EMPTY if a step would say so of any of the rows.
 * - `out` may be the very array of a float32 row, and must not overlap one
 *   otherwise.
 *
 * A token is plausible when P >= alpha * max P, for alpha from 0 to 1; 0.1 is
 * usual. Where there is an alpha, all other tokens are -inf. */

/** Contrastive decoding (Li et al.): ln P - ln Q, with Q at a temperature above 0
 * and at most 1e6. */
LK_CHECKED lk_status lk_contrast(const lk_row *expert, const lk_row *amateur, lk_workspace *ws,
                                 double alpha, double amateur_temperature, float *out);

/** Contrastive decoding (O'Brien and Lewis): (1 + beta) * expert - beta * amateur,
 * on logits, for beta from 0 to 1e6; 0.5 is usual. */
LK_CHECKED lk_status lk_contrast_logits(const lk_row *expert, const lk_row *amateur,
                                        lk_workspace *ws, double alpha, double beta, float *out);

/** DoLa: ln P - ln Q, where Q is the one of n >= 1 early layers with the greatest
 * Jensen-Shannon divergence from the final layer; the first, among equals. The
 * optional `chosen` gets its index, and the optional `divergences` all n, in
 * nats. It uses SLEEF: LK_ERR_UNSUPPORTED in a build without it. */
LK_CHECKED lk_status lk_dola(const lk_row *final_layer, const lk_row *early_layers, size_t n,
                             lk_workspace *ws, double alpha, float *out, size_t *chosen,
                             double *divergences);

/** Classifier-free guidance: ln Q + scale * (ln P - ln Q), for a scale from -1e6
 * to 1e6. A scale of 1 gives ln P. */
LK_CHECKED lk_status lk_guidance(const lk_row *conditional, const lk_row *unconditional,
                                 lk_workspace *ws, double scale, float *out);

/* ---- Diversity ----------------------------------------------------------- */

#define LK_MAX_DIMENSION (LK_SIZE_ONE << 20) /* elements in a vector */

/** Up to LK_MAX_HISTORY vectors, read in place: embeddings or hidden states. Only
 * their directions matter. A vector of zeros has a cosine of 0 with any other.
 * A call that meets NaN or an infinity in one gives LK_ERR_NAN. */
typedef struct {
    const void *values; /**< never written; aligned to its element only */
    size_t count;
    size_t dimension; /**< at least 1 */
    size_t stride;    /**< elements from one vector's start to the next; 0 for `dimension` */
    lk_dtype dtype;
} lk_vectors;

/** The soft penalty on tokens that resemble recent output. The best `candidates`
 * tokens become z - strength * max(0, c), where c is the greatest cosine between
 * the token's embedding and those of the last `window` output tokens. All other
 * tokens are dropped, even while there is no output. +inf stays as it is. */
typedef struct {
    size_t size;           /**< set to sizeof(lk_diversity) */
    lk_vectors embeddings; /**< by token id: at least V */
    double strength;       /**< from 0 to 1e6 */
    size_t candidates;     /**< at least 1 */
    size_t window;         /**< at least 1 */
} lk_diversity;

/** Makes the penalty a sampler's last edit, which the trace calls "diversity".
 * NULL removes it, as lk_sampler_reset does. The embeddings are NOT copied: they
 * must last as long as this sampler, or any clone or copy, uses them. */
LK_CHECKED lk_status lk_sampler_set_diversity(lk_sampler *s, const lk_diversity *diversity);

/** The penalty as a kernel, after the n tokens of `output`. Writes `count` floats. */
LK_CHECKED lk_status lk_diversify(const lk_row *row, lk_workspace *ws,
                                  const lk_diversity *diversity, const int32_t *output, size_t n,
                                  float *out);

/* The next two score a candidate as (1 - alpha) * relevance - alpha * c, for alpha
 * from 0 to 1. c is its greatest cosine with the vectors already chosen, which
 * may be negative, and is 0 while there are none. The first among equals wins.
 *
 * `relevance` has an entry for each candidate: -inf leaves it out, NaN is
 * LK_ERR_NAN, and +inf is LK_ERR_ARGUMENT. If none is left: LK_ERR_EMPTY. The
 * workspace's vocabulary is at least the number of candidates. */

/** Maximal marginal relevance: picks k candidates, one after another, starting
 * from the optional vectors `chosen`. `picks` and the optional `scores` have
 * room for k or for all candidates, whichever is less. `count` gets the number
 * written. */
LK_CHECKED lk_status lk_mmr(const lk_vectors *candidates, const float *relevance,
                            const lk_vectors *chosen, lk_workspace *ws, double alpha, size_t k,
                            int32_t *picks, float *scores, size_t *count);

/** Contrastive search (Su et al.): picks one. The candidates are the hidden states
 * that the likeliest tokens lead to, their relevance is their probability, and
 * `context` holds the hidden states so far. The optional `scores` gets every
 * candidate's score. */
LK_CHECKED lk_status lk_contrastive_search(const lk_vectors *candidates, const float *relevance,
                                           const lk_vectors *context, lk_workspace *ws,
                                           double alpha, int32_t *pick, float *scores);

/* ---- Beam search --------------------------------------------------------- */

#define LK_MAX_BEAMS (LK_SIZE_ONE << 12)

/** A beam, continued by a token. */
typedef struct {
    int32_t beam;
    int32_t token;
    double score; /**< the beam's, plus the token's log-probability */
} lk_continuation;

/** One step over 1 to LK_MAX_BEAMS beams, each with a sampler, a row and a score.
 * Writes the best n continuations, from the highest score; ties go to the lower
 * beam, then the lower id. `count` gets the number written, which may be less.
 *
 * As in transformers, a log-probability is the log-softmax of the raw row, and
 * the bitmask, bans and edits then act on it with no renormalising. A beam
 * offers only the tokens that survive its sampler's stages, which change no
 * score. k tokens that are forced by +inf have a log-probability of -ln k each.
 *
 * The samplers have one vocabulary, and are left as they were. A score is finite,
 * or -inf to leave its beam out. A beam whose tokens are all banned offers none;
 * LK_ERR_EMPTY means that no beam offers any. The workspace's vocabulary is at
 * least the samplers', and n is at most LK_MAX_VOCAB. */
LK_CHECKED lk_status lk_beam_step(lk_sampler *const *samplers, const lk_row *rows,
                                  const double *scores, size_t beams, lk_workspace *ws, size_t n,
                                  lk_continuation *best, size_t *count);

/** A whole search, which follows transformers' generate. The caller runs the model
 * and reorders its cache. It serves one thread at a time. */
typedef struct lk_beams lk_beams;

/** When a search that has `width` finished hypotheses ends. In transformers, these
 * are early_stopping = False, True and "never". */
typedef enum {
    LK_STOP_UNLIKELY, /**< when no live beam would beat any of them if it ended now */
    LK_STOP_AT_ONCE,
    LK_STOP_CERTAIN /**< when none could at any length, if no edit raises a score */
} lk_early_stopping;

typedef struct {
    size_t size;           /**< set to sizeof(lk_beam_settings) */
    size_t width;          /**< from 1 to LK_MAX_BEAMS */
    size_t max_tokens;     /**< at least 1: a hypothesis this long is finished */
    double length_penalty; /**< from -16 to 16; 1 is usual, and more favours length */
    lk_early_stopping early_stopping;
} lk_beam_settings;

/** Starts one live beam, from a copy of `s` with its history, settings and lists.
 * Its stop tokens finish a hypothesis. All memory is allocated here. The caller
 * destroys it. */
LK_CHECKED lk_status lk_beams_create(const lk_sampler *s, const lk_beam_settings *settings,
                                     lk_beams **out);
/** NULL is fine. */
LK_API void lk_beams_destroy(lk_beams *beams);

/** The number of live beams: 1 at first, then up to `width`, and 0 once the search
 * has ended, or for NULL. */
LK_API size_t lk_beams_live(const lk_beams *beams);

/** Takes a row for each live beam, so n is lk_beams_live, and not 0. Afterwards live
 * beam i is the old beam parents[i] followed by tokens[i]; both arrays have room
 * for `width`. If no beam can go on, the search ends, or fails with LK_ERR_EMPTY
 * if it has finished no hypothesis. */
LK_CHECKED lk_status lk_beams_advance(lk_beams *beams, const lk_row *rows, size_t n,
                                      lk_workspace *ws, int32_t *parents, int32_t *tokens);

/** The number of finished hypotheses, up to `width`; 0 for NULL. */
LK_API size_t lk_beams_finished(const lk_beams *beams);

typedef struct {
    size_t size; /**< set to sizeof(lk_hypothesis) */

    /** Out. The tokens belong to the search, and last until it next advances. */
    const int32_t *tokens; /**< those that the search added, a stop token included */
    size_t length;
    double logprob; /**< the sum over the tokens, edits included */
    double score;   /**< logprob / length^length_penalty; 0 at a length of 0 */
    bool stopped;   /**< it ends in a stop token */
} lk_hypothesis;

/** The finished hypotheses and the live beams, each from the best at index 0. */
LK_CHECKED lk_status lk_beams_get_finished(const lk_beams *beams, size_t index, lk_hypothesis *out);
LK_CHECKED lk_status lk_beams_get_live(const lk_beams *beams, size_t index, lk_hypothesis *out);

/* ---- Speculative decoding ------------------------------------------------ */

/** A run of proposed tokens. */
typedef struct {
    size_t size; /**< set to sizeof(lk_draft) */
    const int32_t *tokens;
    size_t n; /**< may be 0 */

    /** The n rows that the tokens were drawn from. NULL for a deterministic draft,
     * such as a greedy model or a look-up in the prompt. */
    const lk_row *rows;

    /** Optional: the sampler that drew the tokens, and has accepted all n. It has the
     * target's vocabulary but is not the target; a clone is fine. Without it, the
     * rows go through the target's sampler. */
    lk_sampler *sampler;

    lk_workspace *ws; /**< needed with rows: a second one, not the target's */

    /** The first of the target's stop tokens to be accepted ends the output. It is then
     * `token`, and is not counted in `accepted`. */
    bool ends_at_stop;

    /** Optional: n + 1 requests, one for each of the target's rows, or NULL for a row that
     * wants none. Those of the accepted tokens and of `token` are filled as
     * lk_sample_logprobs would; a call that fails may have filled some too. */
    lk_logprobs *const *logprobs;
} lk_draft;

/** Verifies a draft, so that the output follows the target's distribution exactly.
 * `target` has not seen the draft. `rows` holds the target's n + 1 rows: one for
 * the place of each draft token, and one for the place after them.
 *
 * With P and Q the target's and the draft's distributions after all bans, edits
 * and stages, token t is accepted when u * Q(t) < P(t). At the first that is not,
 * `token` is drawn from max(P - Q, 0), or from P if that is empty. If all are
 * accepted, it is drawn from the last row. `accepted` gets their number.
 *
 * Unlike lk_sample, this accepts its output: both samplers end with the accepted
 * tokens and then `token`. That allocates as accepting does, and `ws` may be NULL
 * as in a step. Logits are read only if the result depends on them, so those
 * after a rejection may be anything. */
LK_CHECKED lk_status lk_verify_draft(lk_sampler *target, const lk_row *rows, lk_workspace *ws,
                                     const lk_draft *draft, size_t *accepted, int32_t *token);

#ifdef __cplusplus
}
#endif

#endif
