/* Whether a history ends inside a UTF-8 character, from the caller's list of fragments. */
#include "sampler/sampler.h"

/* A model that never finishes a character must not outrun its budget for ever. */
#define MOST_TOKENS_AWAITED ((size_t)64)

int lk_utf8_fragment(const char *bytes, size_t n)
{
    int continued = 0;
    for (; bytes && n > 0 && continued < LK_MOST_CONTINUED; n--, continued++) {
        const unsigned char byte = (unsigned char)bytes[n - 1];
        if (byte < 0x80 || byte > 0xbf) {
            const int needed = byte < 0xc2 || byte > 0xf4 ? 0 : 1 + (byte >= 0xe0) + (byte >= 0xf0);
            return needed > continued ? needed - continued : 0;
        }
    }
    return n ? 0 : -continued;
}

static bool inside_character(const lk_sampler *s, size_t end)
{
    const lk_stored_list *fragments = &s->lists[LK_LIST_UTF8_FRAGMENTS];
    const float *values = fragments->values.data;
    for (float continued = 0; end > 0 && continued < LK_MOST_CONTINUED; end--) {
        const size_t index = lk_find_id(lk_tokens_in(fragments), fragments->n,
                                        lk_token_at(&s->history.text, end - 1));
        const float value = index < fragments->n ? values[index] : 0;
        if (value >= 0)
            return value > continued;
        continued -= value;
    }
    return false;
}

bool lk_awaits_character(const lk_sampler *s)
{
    size_t awaited = 0;
    while (awaited < MOST_TOKENS_AWAITED && inside_character(s, s->history.text.length - awaited))
        awaited++;
    return awaited > 0 && awaited < MOST_TOKENS_AWAITED;
}
