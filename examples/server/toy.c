#include "toy.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { CONTEXT = 5 };

static const char corpus[] = "the cat sat on the mat, and the rat ran at the cat.\n"
                             "the dog ran to the log, and 3 cats sat on the dog.\n"
                             "a rat and a cat and a dog sat in the sun.\n";

/* A character is as likely as the text before it in the corpus is like the end of the tokens. */
void toy_model(const int32_t *tokens, size_t length, float logits[VOCAB])
{
    for (size_t id = 0; id < VOCAB; id++)
        logits[id] = -5;
    for (size_t at = 0; corpus[at]; at++) {
        size_t alike = 0;
        while (alike < CONTEXT && alike < at && alike < length &&
               tokens[length - 1 - alike] == corpus[at - 1 - alike])
            alike++;
        float *logit = &logits[(size_t)corpus[at]];
        if (*logit < 2.0f * (float)alike)
            *logit = 2.0f * (float)alike;
    }
}

void toy_grammar(const int32_t *tokens, size_t length, uint32_t allowed[MASK_WORDS])
{
    memset(allowed, 0, MASK_WORDS * sizeof *allowed);
    for (int id = 0; id < VOCAB; id++)
        if (islower(id) || ((id == ' ' || id == STOP_TOKEN) && islower(tokens[length - 1])))
            allowed[id / 32] |= 1U << id % 32;
}

/* A prompt may hold ids outside the vocabulary, which a draft must not. */
static bool draftable(int32_t token)
{
    return token >= 0 && token < VOCAB;
}

/* What followed the last token when it first came up may follow it again. */
size_t toy_draft(int32_t *tokens, size_t length, size_t most)
{
    size_t from = 1, count = 0;
    while (tokens[from - 1] != tokens[length - 1])
        from++;
    for (; count < most && from < length && draftable(tokens[from]); count++)
        tokens[length + count] = tokens[from++];
    return count;
}
