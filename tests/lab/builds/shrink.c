/* The last rank dies half-way. The others shrink their communicator, take over its share and finish the sum. */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

enum { ROUNDS = 10, TERMS = 1000 };

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int rank, size, started;
    long total = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_size(comm, &started);

    for (int round = 0; round < ROUNDS;) {
        long mine = 0, sum = 0;
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        if (round == ROUNDS / 2 && rank == started - 1)
            raise(SIGKILL);
        for (int term = rank; term < TERMS; term += size)
            mine += (long)round * TERMS + term + 1;

        int fine = MPI_Allreduce(&mine, &sum, 1, MPI_LONG, MPI_SUM, comm) == MPI_SUCCESS;
        if (!fine)
            MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &fine) == MPI_SUCCESS && fine) {
            total += sum;
            round++;
        } else {
            MPI_Comm survivors;
            MPIX_Comm_shrink(comm, &survivors);
            MPI_Comm_free(&comm);
            comm = survivors;
        }
    }
    if (rank == 0)
        printf("%d of %d ranks finished, sum %ld\n", size, started, total);
    MPI_Finalize();
    return 0;
}
