/* Ranks in one process. Each is a thread, and only one runs at a time. A wait that could never end
 * is noted, and fails the all-gather. */
#ifndef TESTS_C_SHARD_RANKS_H
#define TESTS_C_SHARD_RANKS_H

#include "c/shard/cases.h"

typedef struct meeting meeting;

typedef struct {
    /* Each is optional. `before` runs on a rank's thread. `meddle` may change what all ranks get
     * from a round, or fail it. */
    void (*before)(void *context, size_t rank);
    bool (*meddle)(void *context, size_t round, uint8_t *all, size_t size);
    void *context;

    size_t rounds, bytes; /* out: the bytes are those that one rank sent */
    bool stuck;           /* out: a rank waited for one that had left, or gave another size */
} exchange;

meeting *meeting_create(size_t ranks);
void meeting_destroy(meeting *m);

/* Makes each rank's call. */
void meeting_run(meeting *m, share *const *shares, exchange *how);

/* A case with its ranks, ready to be spoilt and run. */
typedef struct {
    split_case *c;
    meeting *m;
    share *shares[MOST_RANKS];
    exchange how;
} party;

party party_of(split_case *c);
void party_free(party *p);

/* Runs it, and holds every rank against one machine. */
void expect_one_machines_results(party *p);

#endif
