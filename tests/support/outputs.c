#include "support/outputs.h"

#include <stdlib.h>

#include "support/digest.h"
#include "support/runner.h"

enum { LISTED = 20 };

static void digest_ids(uint64_t *digest, const int32_t *ids, size_t count)
{
    digest_add(digest, count);
    for (size_t i = 0; i < count && i < LISTED; i++)
        digest_add(digest, (uint64_t)ids[i]);
}

static int32_t digest_draw(uint64_t *digest, lk_sampler *s, const lk_row *row, lk_workspace *ws,
                           lk_logprobs_mode mode)
{
    int32_t token;
    int32_t ids[LISTED];
    float values[LISTED];
    lk_logprobs out = {sizeof out, mode, .top_n = LISTED, .top_ids = ids, .top_logprobs = values};
    OK(lk_sample_logprobs(s, row, ws, &token, &out));
    digest_add(digest, (uint64_t)token);
    digest_add(digest, out.rank);
    digest_floats(digest, &out.logprob, 1);
    digest_ids(digest, ids, out.top_count);
    digest_floats(digest, values, out.top_count);
    return token;
}

int32_t digest_step(uint64_t *digest, lk_sampler *s, const lk_row *row, lk_workspace *ws)
{
    int32_t token = -1;
    digest_add(digest, lk_sample(s, row, ws, &token));
    digest_add(digest, (uint64_t)token);
    if (token < 0)
        return token;

    size_t vocab = lk_sampler_vocab(s);
    float *values = allocate(vocab, sizeof *values);
    OK(lk_edited(s, row, ws, values));
    digest_floats(digest, values, vocab);
    OK(lk_distribution(s, row, ws, values));
    digest_floats(digest, values, vocab);
    free(values);

    int32_t ids[LISTED];
    size_t count;
    double entropy;
    OK(lk_survivors(s, row, ws, ids, NULL, LISTED, &count));
    digest_ids(digest, ids, count);
    OK(lk_entropy(s, row, ws, &entropy));
    digest_double(digest, entropy);
    digest_draw(digest, s, row, ws, LK_LOGPROBS_RAW);
    return digest_draw(digest, s, row, ws, LK_LOGPROBS_PROCESSED);
}

void digest_kernels(uint64_t *digest, const lk_row *row, lk_workspace *ws)
{
    int32_t ids[LISTED] = {-1};
    digest_add(digest, lk_argmax(row, ids));
    digest_add(digest, (uint64_t)ids[0]);
    if (ids[0] < 0)
        return;

    float *values = allocate(row->count, sizeof *values);
    OK(lk_softmax(row, 0.7, values));
    digest_floats(digest, values, row->count);
    OK(lk_log_softmax(row, 1.3, values));
    digest_floats(digest, values, row->count);
    free(values);

    double sum;
    size_t count;
    OK(lk_logsumexp(row, 1, &sum));
    digest_double(digest, sum);
    OK(lk_top_k(row, ws, LISTED, true, ids, NULL, &count));
    digest_ids(digest, ids, count);
    OK(lk_top_p(row, ws, 0.9, 1, ids, LISTED, &count));
    digest_ids(digest, ids, count);
    OK(lk_min_p(row, ws, 0.05, 1, ids, LISTED, &count));
    digest_ids(digest, ids, count);
}
