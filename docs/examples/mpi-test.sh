#!/bin/sh
# A test job: four MPI ranks on one node integrate 4/(1+x^2), which gives pi.
#   nodemend test-jobs set mpi mpi-test.sh --validator mpi-validator.sh --every 6h --timeout 2m
set -e
cat > pi.c <<'END'
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const long steps = 20000000;
    int rank, ranks;
    double part = 0, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (long i = rank; i < steps; i += ranks) {
        double x = (i + 0.5) / steps;
        part += 4 / (1 + x * x) / steps;
    }
    MPI_Reduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks: %.8f\n", ranks, sum);
    return MPI_Finalize();
}
END
mpicc -O2 -o pi pi.c
mpirun --oversubscribe -n 4 ./pi
