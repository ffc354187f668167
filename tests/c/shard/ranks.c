#include "c/shard/ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/runner.h"

typedef struct {
    meeting *m;
    size_t rank;
    lk_group *group;
    share *share;

    const void *mine; /* while it waits */
    void *all;
    size_t size;
} member;

struct meeting {
    size_t ranks;
    member members[MOST_RANKS];
    pthread_mutex_t turn;
    pthread_cond_t changed;

    exchange *how;
    size_t waiting, left;
    bool broken;
};

static void deliver(meeting *m)
{
    const size_t size = m->members[0].size;
    for (size_t rank = 0; rank < m->ranks; rank++)
        m->how->stuck |= m->members[rank].size != size;
    m->broken = m->how->stuck;
    if (m->broken)
        return;
    uint8_t *all = m->members[0].all;
    for (size_t rank = 0; rank < m->ranks; rank++)
        memcpy(all + rank * size, m->members[rank].mine, size);
    m->broken = m->how->meddle && !m->how->meddle(m->how->context, m->how->rounds, all, size);
    for (size_t rank = 1; rank < m->ranks; rank++)
        memcpy(m->members[rank].all, all, m->ranks * size);
    m->how->rounds += !m->broken;
    m->how->bytes += size;
    m->waiting = 0;
}

static bool all_gather(void *context, const void *mine, void *all, size_t size)
{
    member *self = context;
    meeting *m = self->m;
    const size_t round = m->how->rounds;
    self->mine = mine;
    self->all = all;
    self->size = size;
    if (!m->left && !m->broken && ++m->waiting == m->ranks) {
        deliver(m);
        pthread_cond_broadcast(&m->changed);
    }
    while (m->how->rounds == round && !m->left && !m->broken)
        pthread_cond_wait(&m->changed, &m->turn);
    m->how->stuck |= m->how->rounds == round && !m->broken;
    return m->how->rounds != round;
}

static void *run_member(void *context)
{
    member *self = context;
    meeting *m = self->m;
    pthread_mutex_lock(&m->turn);
    if (m->how->before)
        m->how->before(m->how->context, self->rank);
    self->share->status = lk_sample_shards(self->group, &self->share->call);
    m->left++;
    pthread_cond_broadcast(&m->changed);
    pthread_mutex_unlock(&m->turn);
    return NULL;
}

meeting *meeting_create(size_t ranks)
{
    meeting *m = allocate(1, sizeof *m);
    m->ranks = ranks;
    EXPECT(!pthread_mutex_init(&m->turn, NULL) && !pthread_cond_init(&m->changed, NULL), "no lock");
    for (size_t rank = 0; rank < ranks; rank++) {
        member *each = &m->members[rank];
        *each = (member){.m = m, .rank = rank};
        OK(lk_group_create(rank, ranks, all_gather, each, &each->group));
    }
    return m;
}

void meeting_destroy(meeting *m)
{
    for (size_t rank = 0; rank < m->ranks; rank++)
        lk_group_destroy(m->members[rank].group);
    pthread_mutex_destroy(&m->turn);
    pthread_cond_destroy(&m->changed);
    free(m);
}

void meeting_run(meeting *m, share *const *shares, exchange *how)
{
    pthread_t threads[MOST_RANKS];
    const size_t ranks = m->ranks;
    m->how = how;
    m->waiting = m->left = how->rounds = how->bytes = 0;
    m->broken = how->stuck = false;
    for (size_t rank = 0; rank < ranks; rank++)
        m->members[rank].share = shares[rank];
    for (size_t rank = 1; rank < ranks; rank++)
        EXPECT(!pthread_create(&threads[rank], NULL, run_member, &m->members[rank]), "no thread");
    run_member(&m->members[0]);
    for (size_t rank = 1; rank < ranks; rank++)
        pthread_join(threads[rank], NULL);
}

party party_of(split_case *c)
{
    party p = {.c = c, .m = meeting_create(c->ranks)};
    for (size_t rank = 0; rank < c->ranks; rank++)
        p.shares[rank] = share_of_rank(c, rank);
    return p;
}

void party_free(party *p)
{
    for (size_t rank = 0; rank < p->c->ranks; rank++)
        share_free(p->shares[rank]);
    meeting_destroy(p->m);
}

void expect_one_machines_results(party *p)
{
    share *want = share_on_one_machine(p->c);
    meeting_run(p->m, p->shares, &p->how);
    EXPECT(!p->how.stuck, "a rank would wait for ever, after %zu rounds", p->how.rounds);
    for (size_t rank = 0; rank < p->c->ranks; rank++)
        expect_same_results(p->shares[rank], want);
    share_free(want);
}
