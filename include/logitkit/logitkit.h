/* logitkit: a language model's logits in, the next token out.
 *
 * One step is bans and edits, then the ordered stages, then the draw. This header
 * also gives the trace, the caller's own stages and the kernels, from files of their own.
 *
 * These rules hold for every function:
 * - It never aborts, prints or exits. A call that fails leaves its sampler and
 *   its outputs as they were, unless its own comment says otherwise.
 * - A missing pointer (NULL is fine for a length of 0), an unknown name or a
 *   value out of range is LK_ERR_ARGUMENT.
 * - Arrays stay the caller's. The library copies what it needs to keep.
 * - Nothing may write to an argument during the call. If a row's logits or
 *   bitmask do change, as when another thread refills them, the result means
 *   nothing; yet the call ends, stays in bounds, and gives ids below V or an error.
 * - In a struct that starts with `size`, set that to its sizeof, and zero the
 *   fields that you do not use: a later release may add some.
 * - A sampler or a workspace serves one thread at a time. Everything else may
 *   be called from any thread, with no set-up.
 * - Results have the same bits on every backend.
 *
 * Tokens rank by higher logit, then by lower id. Rank 1 is the best.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_LOGITKIT_H
#define LOGITKIT_LOGITKIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For builds of the library: LK_BUILD_DLL exports it from a Windows DLL, and LK_HIDDEN keeps it out
 * of the exports of a shared library that holds it. Callers need neither. */
#if defined(_WIN32) && defined(LK_BUILD_DLL)
#define LK_API __declspec(dllexport)
#elif defined(_WIN32) || defined(__CYGWIN__) || !defined(__GNUC__)
#define LK_API
#elif defined(LK_HIDDEN)
#define LK_API __attribute__((visibility("hidden")))
#else
#define LK_API __attribute__((visibility("default")))
#endif

/* LK_API, for a call whose status the compiler should not let you ignore: a refused setting keeps
 * its old value. */
#if defined(__cplusplus) && __cplusplus >= 201703L
#define LK_CHECKED [[nodiscard]] LK_API
#elif defined(__GNUC__)
#define LK_CHECKED LK_API __attribute__((warn_unused_result))
#else
#define LK_CHECKED LK_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Version, limits and statuses ---------------------------------------- */

#define LK_VERSION_MAJOR 0
#define LK_VERSION_MINOR 3
#define LK_VERSION_PATCH 0

/** The linked library's version, as "major.minor.patch". */
LK_API const char *lk_version(void);

/* Makes each limit a size_t. Tools such as bindgen skip a cast, and so keep the first of these. */
#define LK_SIZE_ONE 1
#undef LK_SIZE_ONE
#define LK_SIZE_ONE ((size_t)1)

#define LK_MAX_VOCAB (LK_SIZE_ONE << 22)   /* tokens in a row */
#define LK_MAX_HISTORY (LK_SIZE_ONE << 24) /* tokens in a history, a document or a list */

typedef enum {
    LK_OK,
    LK_ERR_ARGUMENT,    /**< a missing pointer, an unknown name, a value out of range */
    LK_ERR_NAN,         /**< a token that is not banned has a NaN logit */
    LK_ERR_EMPTY,       /**< every token is banned */
    LK_ERR_MEMORY,      /**< an allocation failed */
    LK_ERR_UNSUPPORTED, /**< this CPU or this build cannot do it */
    LK_ERR_INCOMPLETE,  /**< a row of only the best tokens has too few to settle the result */
    LK_ERR_CALLBACK,    /**< a function of the caller's has failed */
    LK_ERR_FORMAT,      /**< saved bytes are not of the kind that the call reads */
    LK_ERR_VERSION,     /**< saved bytes are in the format of a later release */
    LK_ERR_TRUNCATED,   /**< saved bytes lack their end */
    LK_ERR_DAMAGED,     /**< saved bytes, or those from another process, have changed */
    LK_ERR_MISMATCH,    /**< saved bytes belong to other weights, or to another sampler */
    LK_ERR_DISAGREE,    /**< the processes that share a row were not given the same step */
    LK_ERR_FILE         /**< a file cannot be read or written; errno says why */
} lk_status;

/** A static sentence for any value. */
LK_API const char *lk_status_string(lk_status status);

/* ---- Backends ------------------------------------------------------------ */

/** The backend in use: "scalar", "portable", "avx2", "avx512" or "neon". It
 * starts as the one that the environment variable LOGITKIT_BACKEND names, if
 * this CPU can run it, and otherwise as the best one. */
LK_API const char *lk_backend(void);

/** Switches the whole process to a backend, or to the best with "auto". Safe
 * while other threads sample. LK_ERR_UNSUPPORTED if this CPU cannot run it. */
LK_CHECKED lk_status lk_backend_select(const char *name);

/** The backends that this CPU can run, from "scalar" to the best; then NULL. */
LK_API const char *lk_backend_available(size_t index);

/** The features that both the CPU and the operating system support, such as "avx2" and
 * "fma"; then NULL. Listing AMX does not get the permission to use it: cpu.h's lk_cpu_has does. */
LK_API const char *lk_cpu_feature(size_t index);

/* ---- Rows and workspaces ------------------------------------------------- */

typedef enum {
    LK_F32,
    LK_F16,
    LK_BF16,
    LK_SPARSE = 16, /**< `logits` points to an lk_sparse */
    LK_SOURCE       /**< computed on demand: only in a row that lk_head_row has filled */
} lk_dtype;

/** A row of logits. -inf bans a token. If any token that is not banned is +inf,
 * those tokens count as equal logits of 0 and all others as banned.
 *
 * The bitmask has the layout of xgrammar and llguidance: token i is allowed
 * when bit i % 32 of word i / 32 is 1. Tokens past the last word are banned, so
 * a bitmask of 0 words bans all. A row without one has NULL and 0. */
typedef struct {
    const void *logits; /**< never written; aligned to its element only */
    size_t count;       /**< at least V; a sampler never reads past V */
    lk_dtype dtype;
    const uint32_t *allowed; /**< optional grammar bitmask */
    size_t allowed_words;
} lk_row;

/** Some tokens of a row. Every call that takes a sampler and a row takes
 *
 *     (lk_row){.logits = &sparse, .count = V, .dtype = LK_SPARSE}
 *
 * with or without a bitmask, at a cost that follows n and not V. An id that is
 * repeated or outside 0..V-1 is LK_ERR_ARGUMENT.
 *
 * Without `top`, the tokens that are not listed are banned. With it, they are
 * unknown, but none is above the lowest listed logit, and none is NaN. A call then
 * gives what the whole row would, or else LK_ERR_INCOMPLETE: fetch more of the row
 * and call again. docs/guides/engine.md says which settings a list can settle. */
typedef struct {
    size_t size;        /**< set to sizeof(lk_sparse) */
    const int32_t *ids; /**< in any order */
    const void *logits; /**< one for each id */
    size_t n;
    lk_dtype dtype; /**< LK_F32, LK_F16 or LK_BF16 */
    bool top;       /**< these are the row's best n */

    /** Optional, and only with `top`: ln of the sum of exp(z) over the whole raw row,
     * as exact as a float32, or else rounded to `dtype`, which settles far less.
     * Raw logprobs need it, and it helps to settle top-p. */
    bool has_logsumexp;
    double logsumexp;
} lk_sparse;

/** Scratch memory for one thread. It carries nothing from call to call. */
typedef struct lk_workspace lk_workspace;

/** Serves any vocabulary up to `vocab`. The caller destroys it. */
LK_CHECKED lk_status lk_workspace_create(size_t vocab, lk_workspace **out);
/** NULL is fine. */
LK_API void lk_workspace_destroy(lk_workspace *ws);

/* ---- Samplers ------------------------------------------------------------ */

/** The settings, history and random stream of one sequence. */
typedef struct lk_sampler lk_sampler;

/** A new sampler has every stage off and a temperature of 1. The caller destroys it. */
LK_CHECKED lk_status lk_sampler_create(size_t vocab, uint64_t seed, lk_sampler **out);
/** NULL is fine. */
LK_API void lk_sampler_destroy(lk_sampler *s);

/** A clone draws what its original would, until it is given another stream. It
 * has room for its history, not for all that the original had reserved. */
LK_CHECKED lk_status lk_sampler_clone(const lk_sampler *s, lk_sampler **out);

/** Makes `to` a clone of `from`, reusing its memory. Both have the same vocabulary. */
LK_CHECKED lk_status lk_sampler_copy(lk_sampler *to, const lk_sampler *from);

/** Back to default settings and no history, for a server's slot. The seed, the
 * stream and the memory stay, so a new request needs lk_sampler_seed too. */
LK_CHECKED lk_status lk_sampler_reset(lk_sampler *s);

/** Restarts the random numbers, and undoes what lk_sampler_backtrack did to them.
 * For n choices, give n clones one seed and n streams. */
LK_CHECKED lk_status lk_sampler_seed(lk_sampler *s, uint64_t seed, uint32_t stream);
LK_CHECKED lk_status lk_sampler_get_seed(const lk_sampler *s, uint64_t *seed, uint32_t *stream);

/** Makes room for a history of `tokens` in all, so that accepting allocates nothing. */
LK_CHECKED lk_status lk_sampler_reserve(lk_sampler *s, size_t tokens);

/** 0 for NULL. */
LK_API size_t lk_sampler_vocab(const lk_sampler *s);

/* ---- Parameters ---------------------------------------------------------- */

/** A parameter's name is its constant in lower case, without LK_. Any of them
 * may change between two steps. docs/reference/parameters.md has the formulas. */
typedef enum {
    LK_TEMPERATURE,
    LK_TOP_K,
    LK_TOP_P,
    LK_TOP_P_JOINT,
    LK_MIN_P,
    LK_MIN_KEEP,
    LK_REPETITION_PENALTY,
    LK_FREQUENCY_PENALTY,
    LK_PRESENCE_PENALTY,
    LK_PENALTY_WINDOW,
    LK_REPETITION_COUNTS_PROMPT,
    LK_FREQUENCY_COUNTS_PROMPT,
    LK_PROMPT_IGNORE_LENGTH,
    LK_SKIP_NAN,
    LK_NO_REPEAT_NGRAM_SIZE,
    LK_SOURCE_NGRAM_SIZE,
    LK_MIN_TOKENS,
    LK_BANS_YIELD,
    LK_DRY_MULTIPLIER,
    LK_DRY_BASE,
    LK_DRY_ALLOWED_LENGTH,
    LK_DRY_WINDOW,
    LK_TYPICAL_P,
    LK_TOP_N_SIGMA,
    LK_EPSILON_CUTOFF,
    LK_ETA_CUTOFF,
    LK_XTC_PROBABILITY,
    LK_XTC_THRESHOLD,
    LK_DYNATEMP_RANGE,
    LK_DYNATEMP_EXPONENT,
    LK_MIROSTAT,
    LK_MIROSTAT_TAU,
    LK_MIROSTAT_ETA,
    LK_TOP_H,
    LK_ADAPTIVE_TARGET,
    LK_ADAPTIVE_DECAY,
    LK_SOURCE_REPETITION_PENALTY,
    LK_STOP_DECAY_START,
    LK_STOP_DECAY_FACTOR,
    LK_LENGTH_LIMIT,
    LK_REASONING_BUDGET,
    LK_LOOP_COUNT,
    LK_LOOP_MIN_PERIOD,
    LK_LOOP_MAX_PERIOD,
    LK_LOOP_ENDS_REASONING,
    LK_REASONING_SOFT_BUDGET,
    LK_REASONING_SOFT_BIAS
} lk_param;

/** The library owns these, and later releases may add fields at the end. */
typedef struct {
    size_t size; /**< of this struct, in the linked library */
    const char *name;
    const char *meaning; /**< one line */
    const char *range;   /**< in words, for error messages: "from 0 to 1" */
    double initial;
    double least, greatest; /**< both allowed */
    bool whole;             /**< fractions are refused */
} lk_param_info;

/** NULL past the last parameter, so a loop from 0 lists them all. */
LK_API const lk_param_info *lk_param_describe(lk_param param);

/** "top_p" gives LK_TOP_P. */
LK_CHECKED lk_status lk_param_find(const char *name, lk_param *out);

/** Refuses NaN, infinities and values out of range. The three penalties are
 * rounded to float32 first. Turning on n-gram blocking, DRY, mirostat or
 * adaptive-p allocates, and indexes the history so far. */
LK_CHECKED lk_status lk_sampler_set(lk_sampler *s, lk_param param, double value);
LK_CHECKED lk_status lk_sampler_get(const lk_sampler *s, lk_param param, double *value);

/** The engine presets "transformers" (the default), "vllm" and "llama.cpp" write
 * the stage order, penalty_window and both *_counts_prompt.
 *
 * The task presets "tool-call", "json", "code", "query-rewrite", "support",
 * "brainstorm" and "story" write temperature, top_p and the three penalties. */
LK_CHECKED lk_status lk_sampler_preset(lk_sampler *s, const char *name);

/** Each preset's name; then NULL. */
LK_API const char *lk_preset_name(size_t index);

/** docs/reference/parameters.md gives their default order. */
typedef enum {
    LK_STAGE_TEMPERATURE,
    LK_STAGE_TOP_N_SIGMA,
    LK_STAGE_TOP_K,
    LK_STAGE_TOP_P,
    LK_STAGE_MIN_P,
    LK_STAGE_TYPICAL,
    LK_STAGE_EPSILON,
    LK_STAGE_ETA,
    LK_STAGE_XTC,
    LK_STAGE_TOP_H
} lk_stage;

/** "temperature", "top_n_sigma", "top_k", "top_p", "min_p", "typical_p",
 * "epsilon_cutoff", "eta_cutoff", "xtc" or "top_h"; NULL past the last stage. */
LK_API const char *lk_stage_name(lk_stage stage);

/** The listed stages run first, the rest after them in default order. A stage
 * listed twice is an error. */
LK_CHECKED lk_status lk_sampler_set_order(lk_sampler *s, const lk_stage *stages, size_t n);

/** The stage that runs at `position`, from 0. LK_ERR_ARGUMENT past the last. */
LK_CHECKED lk_status lk_sampler_get_order(const lk_sampler *s, size_t position, lk_stage *stage);

/** Mirostat's running state. It is 2 * mirostat_tau until it is set or a drawn
 * token is accepted. save.h keeps it, with its past. */
LK_CHECKED lk_status lk_sampler_get_mu(const lk_sampler *s, double *mu);
LK_CHECKED lk_status lk_sampler_set_mu(lk_sampler *s, double mu);

/* ---- Lists --------------------------------------------------------------- */

/* Each call replaces the whole list, and NULL with n = 0 removes it. An id outside
 * 0..V-1 refuses the whole call, except in the source document. */

/** Added to the logits. Repeated ids add up, -inf bans, +inf forces, NaN is refused. */
LK_CHECKED lk_status lk_sampler_set_bias(lk_sampler *s, const int32_t *ids, const float *bias,
                                         size_t n);

/** V floats that are added to the logits after the bias above, by the same rules,
 * except that NaN makes the logit NaN. NULL removes it, as lk_sampler_reset does.
 * The floats are NOT copied: each step reads them anew, so they may change between
 * steps, and must last as long as this sampler, or any clone or copy, uses them. */
LK_CHECKED lk_status lk_sampler_set_dense_bias(lk_sampler *s, const float *bias);

/** Bans all other tokens. Like the bitmask, it holds under bans_yield.
 *
 * An empty list, as from a constraint at a dead end, bans every token: the step is
 * then LK_ERR_EMPTY. Only NULL removes the list. An empty std::vector's data() may be
 * NULL, so in C++ pass `v.empty() ? &any_id : v.data()`, or use a bitmask. */
LK_CHECKED lk_status lk_sampler_set_allowed(lk_sampler *s, const int32_t *ids, size_t n);

/** Banned while the output is shorter than min_tokens. */
LK_CHECKED lk_status lk_sampler_set_stop_tokens(lk_sampler *s, const int32_t *ids, size_t n);

/** The document whose n-grams source_ngram_size bans. Ids outside 0..V-1 match nothing. */
LK_CHECKED lk_status lk_sampler_set_source(lk_sampler *s, const int32_t *tokens, size_t n);

/** `tokens` holds n sequences end to end, and `lengths` their lengths, each at least 1.
 * A banned sequence bans its last token when its other tokens end the history.
 * A breaker ends DRY's matches, and a one-token breaker is never penalised. */
LK_CHECKED lk_status lk_sampler_set_banned_sequences(lk_sampler *s, const int32_t *tokens,
                                                     const size_t *lengths, size_t n);
LK_CHECKED lk_status lk_sampler_set_dry_breakers(lk_sampler *s, const int32_t *tokens,
                                                 const size_t *lengths, size_t n);

/** Every list by name, those above too. docs/reference/parameters.md describes the later ones. */
typedef enum {
    LK_LIST_BIAS, /**< with values */
    LK_LIST_ALLOWED_IDS,
    LK_LIST_STOP_TOKENS,
    LK_LIST_SOURCE,
    LK_LIST_BANNED_SEQUENCES, /**< with lengths */
    LK_LIST_DRY_BREAKERS,     /**< with lengths */

    /** With lengths and values: biases a sequence's last token when its others end the history. */
    LK_LIST_SEQUENCE_BIAS,
    LK_LIST_EXEMPT_TOKENS,         /**< from the three penalties, DRY and XTC */
    LK_LIST_BEGIN_SUPPRESS_TOKENS, /**< banned as the first token of output */

    /** A forced step gives its token whatever the row and the settings say. Only the
     * bitmask holds: if it bans that token, the step is LK_ERR_EMPTY. */
    LK_LIST_FORCED_TOKENS, /**< forced as the next tokens of output, from this call on */
    LK_LIST_LAST_TOKENS,   /**< forced as the last tokens up to length_limit */

    /** Each of these four has up to LK_MAX_MARKER tokens in all. Setting one of the
     * first three reads the history anew. */
    LK_LIST_REASONING_START,      /**< the marker that starts a thought */
    LK_LIST_REASONING_END,        /**< ends it, and is forced when reasoning_budget is spent */
    LK_LIST_REASONING_OTHER_ENDS, /**< with lengths: these end it too, and are never forced */
    LK_LIST_REASONING_MESSAGE,    /**< forced before the end, when the budget is spent */

    /** With values: the tokens for which lk_utf8_fragment is not 0, and what it gives.
     * The end of a thought then waits for the end of a character. */
    LK_LIST_UTF8_FRAGMENTS
} lk_list_name;

#define LK_MAX_MARKER (LK_SIZE_ONE * 256)

/** For the n bytes of a token: 1 to 3 if its last character lacks so many bytes, -1 to -3
 * if it holds only so many continuation bytes, and otherwise 0, as for NULL. */
LK_API int lk_utf8_fragment(const char *bytes, size_t n);

/** An array that a list does not have is NULL. */
typedef struct {
    const int32_t *tokens;
    size_t n;              /**< tokens; or sequences, which lie in `tokens` end to end */
    const size_t *lengths; /**< of each sequence */
    const float *values;   /**< for each token or sequence */
} lk_token_list;

/** As the calls above. The arrays may be those that lk_sampler_get_list gave. */
LK_CHECKED lk_status lk_sampler_set_list(lk_sampler *s, lk_list_name name,
                                         const lk_token_list *list);

/** Points into the sampler, until it is next given a list, reset, copied to or restored.
 * Repeated ids of a set or a bias come once, and unknown ones of the source as negative.
 * `tokens` is NULL if the list is not set. */
LK_CHECKED lk_status lk_sampler_get_list(const lk_sampler *s, lk_list_name name,
                                         lk_token_list *list);

/* ---- History ------------------------------------------------------------- */

/** Appends tokens and makes all history so far the prompt. Ids outside 0..V-1
 * (padding, image placeholders) hold their place and match nothing. */
LK_CHECKED lk_status lk_sampler_prompt(lk_sampler *s, const int32_t *tokens, size_t n);

/** Appends output, all or none. Ids outside 0..V-1 are refused. */
LK_CHECKED lk_status lk_sampler_accept(lk_sampler *s, int32_t token);
LK_CHECKED lk_status lk_sampler_accept_n(lk_sampler *s, const int32_t *tokens, size_t n);

/** Undoes the last n tokens, of the prompt too. More than there are is an error.
 *
 * The random numbers go back as well, so the same rows give the same tokens again. To
 * take a token back and draw another, use lk_sampler_backtrack: after a rewind
 * that draw is biased. To shift a context, use lk_sampler_forget: rewinding and
 * prompting anew would draw with one number for ever. */
LK_CHECKED lk_status lk_sampler_rewind(lk_sampler *s, size_t n);

/** A rewind after which no random number that was already used comes again. */
LK_CHECKED lk_status lk_sampler_backtrack(lk_sampler *s, size_t n);

/** Drops the n tokens that follow the first `keep`, for a context shift or endless
 * generation. More than there are is an error. The random numbers, min_tokens and
 * mirostat go on as if nothing was dropped; all else sees only what is left.
 *
 * It never allocates, and the memory is used again. Over many calls with one `keep`
 * it costs a constant for each token; another `keep` may cost the tokens after it. */
LK_CHECKED lk_status lk_sampler_forget(lk_sampler *s, size_t keep, size_t n);

/** The tokens that the history holds, and how many of them are prompt; 0 for NULL. */
LK_API size_t lk_sampler_length(const lk_sampler *s);
LK_API size_t lk_sampler_prompt_length(const lk_sampler *s);

/** Copies n tokens of the history, from `start` on. An id outside 0..V-1 reads as -1. */
LK_CHECKED lk_status lk_sampler_history(const lk_sampler *s, size_t start, size_t n,
                                        int32_t *tokens);

/** The least period, from loop_min_period to loop_max_period, of a block that the output
 * ends in loop_count copies of. 0 if there is none, and for NULL. */
LK_API size_t lk_sampler_loop(const lk_sampler *s);

/** Whether the history ends inside a thought, so that the next token belongs to it. That
 * needs both markers, but no budget. False for NULL. */
LK_API bool lk_sampler_in_reasoning(const lk_sampler *s);

/* ---- The step ------------------------------------------------------------ */

/* All of these run the same step, and fail alike: LK_ERR_NAN, LK_ERR_EMPTY,
 * LK_ERR_INCOMPLETE, the status of a caller's stage, or LK_ERR_ARGUMENT for a row
 * or a workspace smaller than the vocabulary. `ws` may
 * be NULL: the sampler then makes its own on first use, which is the only
 * allocation in a step and may give LK_ERR_MEMORY. None accepts its token. Only
 * lk_sample and lk_sample_logprobs use up a random number, so that a retry is an
 * independent draw. */

LK_CHECKED lk_status lk_sample(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *token);

/** Draws with the caller's u in [0, 1), along the survivors in id order. For
 * mirostat, this too is the token last drawn. */
LK_CHECKED lk_status lk_sample_at(lk_sampler *s, const lk_row *row, lk_workspace *ws, double u,
                                  int32_t *token);

/** Writes the V logits after bans (-inf) and edits. */
LK_CHECKED lk_status lk_edited(lk_sampler *s, const lk_row *row, lk_workspace *ws, float *logits);

/** Writes the V probabilities that the draw would use, exactly 0 for dropped tokens. */
LK_CHECKED lk_status lk_distribution(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                                     float *probs);

/** Writes the best `capacity` survivors in rank order, with their probabilities
 * unless `probs` is NULL. `count` gets the number of all survivors, which may be
 * more. A survivor may have probability 0. */
LK_CHECKED lk_status lk_survivors(lk_sampler *s, const lk_row *row, lk_workspace *ws, int32_t *ids,
                                  float *probs, size_t capacity, size_t *count);

/** The entropy of the distribution that the draw would use, in nats. */
LK_CHECKED lk_status lk_entropy(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                                double *entropy);

typedef enum {
    LK_LOGPROBS_RAW,      /**< of the row as given: no ban, no edit, temperature 1 */
    LK_LOGPROBS_PROCESSED /**< of the survivors, at the final temperature */
} lk_logprobs_mode;

typedef struct {
    size_t size; /**< set to sizeof(lk_logprobs) */
    lk_logprobs_mode mode;
    size_t top_n;        /**< how many of the best tokens to report; may be 0 */
    int32_t *top_ids;    /**< room for top_n, filled in rank order */
    float *top_logprobs; /**< room for top_n */

    size_t top_count; /**< out: fewer than top_n when fewer tokens are left */
    size_t rank;      /**< out: the drawn token's */
    float logprob;    /**< out: the drawn token's */
} lk_logprobs;

/** lk_sample, with logprobs. They never change the token. */
LK_CHECKED lk_status lk_sample_logprobs(lk_sampler *s, const lk_row *row, lk_workspace *ws,
                                        int32_t *token, lk_logprobs *logprobs);

#ifdef __cplusplus
}
#endif

#include <logitkit/kernels.h>
#include <logitkit/stages.h>
#include <logitkit/trace.h>

#endif
