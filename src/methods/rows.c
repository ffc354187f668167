#include "methods/rows.h"

const float *lk_read_beside(const lk_view *view, const lk_span *span, float *buffer)
{
    if (!span->tags && (size_t)span->first + span->n <= view->count)
        return lk_view_read(view, (size_t)span->first, span->n, buffer);
    if (!span->tags && (size_t)span->first >= view->count) {
        view->kernels->fill(-INFINITY, span->n, buffer);
        return buffer;
    }
    /* A list, or the one chunk in which a short bitmask ends. */
    for (size_t i = 0; i < span->n; i++)
        buffer[i] = lk_view_at(view, (size_t)lk_span_id(span, i));
    return buffer;
}

void lk_read_run_beside(const lk_run *run, const lk_span *span, float *out)
{
    const lk_list *list = &run->list;
    if (!lk_run_is_list(run)) {
        lk_span beside = *span;
        beside.values = lk_read_beside(run->view, span, out);
        run->kernels->trim(&beside, run->first, run->last, out);
    } else if (span->tags) {
        for (size_t i = 0; i < span->n; i++)
            out[i] = lk_run_at(run, lk_span_id(span, i));
    } else {
        run->kernels->fill(-INFINITY, span->n, out);
        for (size_t i = lk_ids_below(list->ids, list->n, span->first);
             i < list->n && (size_t)(list->ids[i] - span->first) < span->n; i++)
            out[list->ids[i] - span->first] = list->logits[i];
    }
}
