#include "methods/rows.h"

#include "cpu/backend.h"

const float *lk_read_beside(const lk_view *view, const lk_span *span, float *scratch)
{
    if (!span->tags && (size_t)span->first + span->n <= view->count)
        return lk_view_read(view, (size_t)span->first, span->n, scratch);
    if (!span->tags && (size_t)span->first >= view->count) {
        lk_active_methods()->ban(span->n, scratch);
        return scratch;
    }
    /* A list, or the one chunk in which a short bitmask ends. */
    for (size_t i = 0; i < span->n; i++)
        scratch[i] = lk_view_at(view, (size_t)lk_span_id(span, i));
    return scratch;
}

void lk_write_list(const lk_list *list, size_t vocab, float *out)
{
    lk_active_methods()->ban(vocab, out);
    for (size_t i = 0; i < list->n; i++)
        out[list->ids[i]] = list->logits[i];
}
