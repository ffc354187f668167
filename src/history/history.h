/* The prompt and the output, with the indexes that let a step read them cheaply. Every index is a
 * function of the tokens and the settings alone, and follows each change of either. */
#ifndef LK_HISTORY_HISTORY_H
#define LK_HISTORY_HISTORY_H

#include "history/counts.h"
#include "history/digest.h"
#include "history/ngrams.h"

#include <logitkit/logitkit.h>
#include <math.h>

/* The values that a sampler learns from tokens, and that the history keeps a log of. */
enum { LK_MU, LK_MEAN_PROBABILITY, LK_REASONED, LK_LOGS };

typedef struct {
    size_t window, prompt_ignored;
    bool counted[LK_TALLIES], prompt_counted[LK_TALLIES];
    size_t ngram_size;
    bool dry, logged[LK_LOGS];
} lk_history_settings;

typedef struct {
    size_t vocab, prompt_length, capacity;
    lk_history_settings settings;

    /* What the length and the prompt's would be if nothing had been forgotten. */
    uint64_t full_length, full_prompt_length;

    /* One allocation, which starts with the text's slots. An id outside the vocabulary is stored
     * as a placeholder: a negative number that no other slot has, so that it matches nothing. */
    lk_text text;
    lk_counts counts;
    lk_text_digest digest;

    /* These have memory only once their setting has been on, and then keep it. */
    unsigned parts;
    lk_ngrams ngrams;
    lk_chains places;      /* DRY: slots by token */
    uint32_t *matches;     /* DRY: scratch */
    double *logs[LK_LOGS]; /* by slot, the value that its token replaced; NaN for none */
} lk_history;

static inline double lk_logged_at(const lk_history *history, int log, size_t position)
{
    return history->logs[log] ? history->logs[log][lk_slot_of(&history->text, position)] : NAN;
}

lk_status lk_history_init(lk_history *history, size_t vocab);
void lk_history_free(lk_history *history);

/* Makes `capacity` slots under these settings, and changes nothing else. */
lk_status lk_history_reserve(lk_history *history, size_t capacity,
                             const lk_history_settings *settings);

/* The present capacity if it holds `length` tokens, and otherwise one with room to grow. */
size_t lk_history_capacity_for(const lk_history *history, size_t length);

/* The slots with which a history of up to `length` tokens never grows, whatever it forgets. */
size_t lk_history_lasting_capacity(size_t length);

/* Makes room for n more tokens. Refuses to pass LK_MAX_HISTORY. */
lk_status lk_history_make_room(lk_history *history, size_t n);

/* These cannot fail, but need their room. */
void lk_history_configure(lk_history *history, const lk_history_settings *settings);
void lk_history_append(lk_history *history, const int32_t *tokens, size_t n, bool as_prompt);
void lk_history_rewind(lk_history *history, size_t n);
void lk_history_forget(lk_history *history, size_t keep, size_t n);

/* Moves the tokens after the gap up to those before it, at a cost of the gap and those tokens. */
void lk_history_close_gap(lk_history *history);

/* Re-indexes only what follows the tokens that the two have in common. */
void lk_history_copy(lk_history *to, const lk_history *from);

#endif
