/* Stand-ins for a model, a grammar and a drafter. Their tokens are ASCII characters. */
#ifndef SERVER_TOY_H
#define SERVER_TOY_H

#include <stddef.h>
#include <stdint.h>

enum { VOCAB = 128, MASK_WORDS = VOCAB / 32, STOP_TOKEN = '\n' };

/* Each looks at the `length` tokens so far, of which there is at least one. */

void toy_model(const int32_t *tokens, size_t length, float logits[VOCAB]);

/* Allows lower-case words with one space between them. */
void toy_grammar(const int32_t *tokens, size_t length, uint32_t allowed[MASK_WORDS]);

/* Guesses up to `most` tokens and writes them after the others. Returns their number. */
size_t toy_draft(int32_t *tokens, size_t length, size_t most);

#endif
