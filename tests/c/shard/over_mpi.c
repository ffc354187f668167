/* The random cases under mpirun, through the example's adapter. A failed check ends its rank with
 * an error, and mpirun then ends the others. */
#include <stdio.h>

#include "c/shard/cases.h"
#include "mpi/logitkit_mpi.h"
#include "support/runner.h"

enum { CASES = 300 };

/* The last rank has another seed. The group must serve again afterwards. */
static void expect_disagreement(lk_group *group, size_t rank, size_t ranks)
{
    lk_sampler *s;
    int32_t token;
    OK(lk_sampler_create(ranks, rank + 1 == ranks, &s));
    EXPECT_STATUS(lk_sample_shard(group, s, &(lk_row){&(float){0}, .count = 1}, rank, &token),
                  ranks > 1 ? LK_ERR_DISAGREE : LK_OK);
    lk_sampler_destroy(s);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    lk_group *group;
    OK(lk_mpi_group_create(&comm, &group));
    expect_disagreement(group, (size_t)rank, (size_t)ranks);
    for (size_t i = 0; i < CASES; i++) {
        rng r = seeded_round(i);
        split_case c = case_random(&r, (size_t)ranks, rng_between(&r, 1, i % 30 ? 8000 : 130000));
        share *got = share_of_rank(&c, (size_t)rank), *want = share_on_one_machine(&c);
        got->status = lk_sample_shards(group, &got->call);
        expect_same_results(got, want);
        share_free(got);
        share_free(want);
        case_free(&c);
    }
    lk_group_destroy(group);
    printf("rank %d: %d cases\n", rank, CASES);
    MPI_Finalize();
    return 0;
}
