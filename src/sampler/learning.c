#include "sampler/sampler.h"

lk_feedback lk_feedback_of(const lk_sampler *s, lk_run *run, int32_t token, lk_scratch scratch)
{
    if (lk_param_of(s, LK_MIROSTAT) != 0)
        return (lk_feedback){token, LK_MU, lk_mirostat_surprise(run, token, scratch)};
    if (lk_adaptive_is_on(s))
        return (lk_feedback){token, LK_MEAN_PROBABILITY,
                             ((const float *)s->probabilities.data)[token]};
    return (lk_feedback){.token = -1};
}

void lk_record_draw(lk_sampler *s, lk_feedback feedback)
{
    s->state.learnt.drawn = feedback;
    s->state.draws++;
}

static void learn(lk_sampler *s, int log, size_t position, double value)
{
    double *learnt = &s->state.learnt.values[log];
    s->history.logs[log][lk_slot_of(&s->history.text, position)] = *learnt;
    *learnt = value;
}

void lk_learning_append(lk_sampler *s, size_t n, bool as_prompt)
{
    const lk_text *text = &s->history.text;
    const lk_learnt *learnt = &s->state.learnt;
    const size_t first = text->length - n;
    const int32_t token = as_prompt ? -1 : lk_token_at(text, first);
    const lk_feedback *feedback = token == learnt->drawn.token ? &learnt->drawn : &learnt->scored;
    if (token >= 0 && token == feedback->token && s->history.settings.logged[feedback->teaches])
        learn(s, feedback->teaches, first,
              feedback->teaches == LK_MU ? lk_mirostat_next_mu(s, feedback->outcome)
                                         : lk_adaptive_next_mean(s, feedback->outcome));
    for (size_t position = first; lk_tracks_reasoning(s) && position < text->length; position++)
        learn(s, LK_REASONED, position,
              lk_reasoning_next(s, learnt->values[LK_REASONED], position));
}

void lk_learning_rewind(lk_sampler *s, size_t n)
{
    const lk_history *history = &s->history;
    for (int log = 0; log < LK_LOGS; log++) {
        for (size_t back = 1; history->logs[log] && back <= n; back++) {
            double old = lk_logged_at(history, log, history->text.length - back);
            if (!isnan(old))
                s->state.learnt.values[log] = old;
        }
    }
}

/* A rewind leaves the logs in place, and the next entry of each holds what this token led to. */
void lk_learning_replay(lk_sampler *s, int32_t token, size_t slots, const lk_learnt *at_end)
{
    lk_history *history = &s->history;
    const size_t slot = lk_slots_used(&history->text);
    double logged[LK_LOGS];
    for (int log = 0; log < LK_LOGS; log++)
        logged[log] = history->logs[log] ? history->logs[log][slot] : NAN;
    lk_history_append(history, &token, 1, false);
    for (int log = 0; log < LK_LOGS; log++) {
        if (isnan(logged[log]))
            continue;
        history->logs[log][slot] = logged[log];
        size_t next = slot + 1;
        while (next < slots && isnan(history->logs[log][next]))
            next++;
        s->state.learnt.values[log] = next < slots ? history->logs[log][next] : at_end->values[log];
    }
}
