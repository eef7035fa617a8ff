/* An MPI job that proves its own state at every step: its memory, the messages that are in flight, and its log.
 * It runs until the file named by its argument exists. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CELLS (1 << 18)
#define BATON (1 << 12)
#define BLOCKS (CELLS / BATON)

static int rank;
static long step;

static uint64_t mix(uint64_t owner, uint64_t when, uint64_t place) {
    uint64_t x = (owner + 1) * 0x9e3779b97f4a7c15u + when * 0xbf58476d1ce4e5b9u + place * 0x94d049bb133111ebu;
    return (x ^ x >> 31) * 0xd6e8feb86659fd93u;
}

static void expect(int holds, const char *what) {
    if (!holds) {
        printf("WRONG: %s, on rank %d at step %ld\n", what, rank, step);
        fflush(stdout);
        MPI_Abort(MPI_COMM_WORLD, 9);
    }
}

int main(int argc, char **argv) {
    static uint64_t memory[CELLS], baton[BATON];
    int size, stop = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    FILE *log = rank ? NULL : fopen("steps", "w");
    /* Each step takes one block from the left neighbour, and checks the one that it replaces. */
    for (step = 0; !stop || step % BLOCKS; step++) {
        uint64_t *block = memory + step % BLOCKS * BATON;
        MPI_Request sending;
        for (int i = 0; i < BATON; i++) {
            expect(step < BLOCKS || block[i] == mix(left, step - BLOCKS, i), "memory has changed");
            baton[i] = mix(rank, step, i);
        }
        MPI_Isend(baton, BATON, MPI_UINT64_T, right, 0, MPI_COMM_WORLD, &sending);
        usleep(30000);
        MPI_Recv(block, BATON, MPI_UINT64_T, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&sending, MPI_STATUS_IGNORE);
        for (int i = 0; i < BATON; i++)
            expect(block[i] == mix(left, step, i), "a message is not this step's");
        long mine[2] = {step, !rank && !access(argv[1], F_OK)}, all[2];
        MPI_Allreduce(mine, all, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        expect(all[0] == step * size, "the ranks are at different steps");
        stop = all[1];
        if (log) {
            fprintf(log, "%ld\n", step);
            fflush(log);
            if (step % 10 == 0)
                printf("step %ld\n", step);
            fflush(stdout);
        }
    }
    if (!rank)
        printf("done %ld\n", step);
    MPI_Finalize();
    return 0;
}
