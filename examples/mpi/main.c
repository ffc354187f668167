/* Each rank computes its slice of a toy model's row. Any number of ranks prints the same tokens.
 *
 *     mpicc main.c $(pkg-config --cflags --libs logitkit) && mpirun -n 2 ./a.out */
#include "logitkit_mpi.h"

#include <stdio.h>

enum { VOCAB = 50000, LENGTH = 16 };

static float toy_logit(int32_t previous, size_t id)
{
    uint32_t mixed = ((uint32_t)previous * 40503U + (uint32_t)id) * 2654435761U;
    mixed = (mixed ^ mixed >> 15) * 2246822519U;
    return (float)(mixed >> 16) / 8192;
}

static void must(lk_status status)
{
    if (status == LK_OK)
        return;
    (void)fprintf(stderr, "%s\n", lk_status_string(status));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_WORLD;
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);

    lk_group *group = NULL;
    lk_sampler *sampler = NULL;
    must(lk_mpi_group_create(&comm, &group));
    must(lk_sampler_create(VOCAB, 42, &sampler)); /* the same on every rank */
    must(lk_sampler_set(sampler, LK_TOP_P, 0.9));
    must(lk_sampler_set(sampler, LK_REPETITION_PENALTY, 1.2));

    static float logits[VOCAB];
    const size_t start = (size_t)(VOCAB * rank / ranks), end = (size_t)(VOCAB * (rank + 1) / ranks);
    const lk_row slice = {.logits = logits, .count = end - start};
    int32_t token = 0;
    for (int step = 0; step < LENGTH; step++) {
        for (size_t id = start; id < end; id++)
            logits[id - start] = toy_logit(token, id);
        must(lk_sample_shard(group, sampler, &slice, start, &token));
        must(lk_sampler_accept(sampler, token));
        if (rank == 0)
            printf("%d\n", token);
    }

    lk_sampler_destroy(sampler);
    lk_group_destroy(group);
    MPI_Finalize();
    return 0;
}
