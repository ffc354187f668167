/* Reading a view. */
#include "select/view.h"

lk_status lk_view_open(lk_view *view, const lk_kernels *kernels, const lk_row *row, size_t vocab)
{
    if (!row || row->count < vocab || vocab > LK_MAX_VOCAB || (!row->logits && vocab) ||
        (unsigned)row->dtype > LK_BF16 || (!row->allowed && row->allowed_words))
        return LK_ERR_ARGUMENT;
    bool short_mask = row->allowed && row->allowed_words < lk_words(vocab);
    *view = (lk_view){.kernels = kernels,
                      .logits = row->logits,
                      .dtype = row->dtype,
                      .vocab = vocab,
                      .count = short_mask ? row->allowed_words * 32 : vocab,
                      .live = row->allowed,
                      .shown = row->allowed};
    return LK_OK;
}

lk_view lk_view_raw(const lk_view *view)
{
    return (lk_view){.kernels = view->kernels,
                     .logits = view->logits,
                     .dtype = view->dtype,
                     .vocab = view->vocab,
                     .count = view->vocab};
}

static bool all_set(const uint32_t *words, size_t n)
{
    uint32_t all = UINT32_MAX;
    for (size_t i = 0; i < n; i++)
        all &= words[i];
    return all == UINT32_MAX;
}

static uint32_t patched_in(const lk_view *view, size_t word)
{
    return ~view->shown[word] & (view->live ? view->live[word] : UINT32_MAX);
}

static void lay_patches(const lk_view *view, size_t start, size_t n, float *out)
{
    for (size_t word = 0; word < lk_words(n); word++) {
        for (uint32_t bits = patched_in(view, start / 32 + word); bits; bits &= bits - 1) {
            size_t i = word * 32 + (size_t)lk_lowest_bit(bits);
            out[i] = view->patch[start + i];
        }
    }
}

const float *lk_view_read(const lk_view *view, size_t start, size_t n, float *buffer)
{
    const void *logits = lk_advance(view->logits, view->dtype, start);
    const uint32_t *shown = view->shown ? view->shown + start / 32 : NULL;
    if (shown && all_set(shown, lk_words(n)))
        shown = NULL;
    /* Kernels read up to a multiple of LK_SLACK, which could be past the caller's row. */
    if (view->dtype == LK_F32 && !shown && n % LK_SLACK == 0 && !view->has_nan && !view->forced)
        return logits;

    view->kernels->decode(logits, view->dtype, shown, n, buffer);
    if (shown && view->patch)
        lay_patches(view, start, n, buffer);
    if (view->has_nan)
        view->kernels->trim(&(lk_items){.values = buffer, .n = n}, LK_RANK_TOP, LK_RANK_BOTTOM,
                            buffer);
    if (view->forced)
        for (size_t i = 0; i < n; i++)
            buffer[i] = lk_as_forced(buffer[i]);
    return buffer;
}

float lk_view_at(const lk_view *view, size_t id)
{
    float logit = -INFINITY;
    if (id < view->count && lk_view_is_live(view, id))
        logit = !view->patch || lk_bit(view->shown, id) ? lk_logit_at(view->logits, view->dtype, id)
                                                        : view->patch[id];
    return view->forced ? lk_as_forced(logit) : isnan(logit) ? -INFINITY : logit;
}

static uint64_t block_bits(const uint32_t *bitmap, size_t block)
{
    return bitmap ? lk_block_bits(bitmap, block) : UINT64_MAX;
}

static void collect_block(const lk_view *view, size_t block, float floor, lk_list *list)
{
    float buffer[LK_BLOCK];
    size_t start = block * LK_BLOCK, n = lk_least(LK_BLOCK, view->count - start);
    lk_items items = {lk_view_read(view, start, n, buffer), NULL, (int32_t)start, n};
    list->n += view->kernels->collect(items.values, &items, floor, INFINITY, list->logits + list->n,
                                      list->ids + list->n);
}

/* The marked tokens are known to reach the floor; the patched ones are yet to be compared. */
static void collect_bits(const lk_view *view, size_t start, uint64_t marked, uint64_t patched,
                         float floor, lk_list *list)
{
    size_t n = list->n;
    for (uint64_t bits = patched; bits; bits &= bits - 1) {
        int bit = lk_lowest_bit(bits);
        marked |= (uint64_t)(view->patch[start + (size_t)bit] >= floor) << bit;
    }
    for (; marked; marked &= marked - 1, n++) {
        int bit = lk_lowest_bit(marked);
        size_t id = start + (size_t)bit;
        list->logits[n] =
            patched >> bit & 1 ? view->patch[id] : lk_logit_at(view->logits, view->dtype, id);
        list->ids[n] = (int32_t)id;
    }
    list->n = n;
}

/* All blocks are marked before any is looked into, so that their cache misses overlap. */
void lk_view_collect(const lk_view *view, const int32_t *blocks, size_t n, float floor,
                     lk_list *list)
{
    uint64_t marks[LK_COLLECT_BLOCKS];
    bool ragged = n && ((size_t)blocks[n - 1] + 1) * LK_BLOCK > view->count;
    size_t whole = view->forced ? 0 : n - ragged;
    view->kernels->mark(view->logits, view->dtype, blocks, whole, floor, marks);
    for (size_t i = 0; i < whole; i++) {
        size_t block = (size_t)blocks[i];
        uint64_t shown = block_bits(view->shown, block), marked = marks[i] & shown;
        uint64_t patched = view->patch ? block_bits(view->live, block) & ~shown : 0;
        /* Sixteen hits side by side are a sign of many, which vectors pack faster. */
        if ((marked & 0xffff) == 0xffff)
            collect_block(view, block, floor, list);
        else
            collect_bits(view, block * LK_BLOCK, marked, patched, floor, list);
    }
    for (size_t i = whole; i < n; i++)
        collect_block(view, (size_t)blocks[i], floor, list);
}

void lk_view_write(const lk_view *view, lk_chunk_map *map, const void *context, float banned,
                   float *out)
{
    lk_chunk buffer;
    for (size_t start = 0; start < view->count; start += LK_CHUNK) {
        size_t n = lk_least(LK_CHUNK, view->count - start);
        const float *values = lk_view_read(view, start, n, buffer.values);
        if (map) {
            /* Kernels also write up to a multiple of LK_SLACK. */
            float *mapped = n % LK_SLACK ? buffer.values : out + start;
            map(context, values, start, n, mapped);
            values = mapped;
        }
        if (values != out + start)
            memcpy(out + start, values, n * sizeof *out);
    }
    if (view->count < view->vocab)
        view->kernels->fill(banned, view->vocab - view->count, out + view->count);
}
