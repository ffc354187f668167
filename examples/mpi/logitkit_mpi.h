/* An lk_group over an MPI communicator. Copy this file: the library itself links no MPI.
 *
 * SPDX-License-Identifier: MIT */
#ifndef LOGITKIT_MPI_H
#define LOGITKIT_MPI_H

#include <limits.h>
#include <logitkit/shard.h>
#include <mpi.h>

static inline bool lk_mpi_all_gather(void *comm, const void *mine, void *all, size_t size)
{
    return size <= INT_MAX && MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE,
                                            *(MPI_Comm *)comm) == MPI_SUCCESS;
}

/* `comm` must last as long as the group. MPI ends the job on an error, unless the communicator
 * has the handler MPI_ERRORS_RETURN: a step then gives LK_ERR_CALLBACK. */
static inline lk_status lk_mpi_group_create(MPI_Comm *comm, lk_group **out)
{
    int rank, ranks;
    if (!comm || MPI_Comm_rank(*comm, &rank) != MPI_SUCCESS ||
        MPI_Comm_size(*comm, &ranks) != MPI_SUCCESS)
        return LK_ERR_ARGUMENT;
    return lk_group_create((size_t)rank, (size_t)ranks, lk_mpi_all_gather, comm, out);
}

#endif
