/* Times each call on one shot: ./timer ROW_COUNT < float64 rows > float64 nanoseconds.
 * With FEATURE_COUNT defined, a row is the input of m2cgen's trees. Otherwise it is a time and the
 * signals, for the exported predictor. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef FEATURE_COUNT
enum { ROW_WIDTH = FEATURE_COUNT };
void score(double *input, double *output);
static double output[2];
#define INITIALIZE()
#define STEP(row) score(row, output)
#else
#include "predictor.h"
enum { ROW_WIDTH = 1 + JET_NUM_SIGNALS };
static jet_state state;
static jet_output output;
#define INITIALIZE() jet_initialize(&state)
#define STEP(row) jet_step(&state, row[0], row + 1, &output)
#endif

int main(int argc, char **argv) {
    size_t row_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    double(*rows)[ROW_WIDTH] = malloc(row_count * sizeof *rows);
    double *durations_ns = calloc(row_count, sizeof *durations_ns);
    if (fread(rows, sizeof *rows, row_count, stdin) != row_count) return 1;
    /* The first pass warms the caches. */
    for (int pass = 0; pass < 2; pass++) {
        INITIALIZE();
        for (size_t i = 0; i < row_count; i++) {
            struct timespec start, end;
            clock_gettime(CLOCK_MONOTONIC, &start);
            STEP(rows[i]);
            clock_gettime(CLOCK_MONOTONIC, &end);
            durations_ns[i] = 1e9 * (end.tv_sec - start.tv_sec) + (end.tv_nsec - start.tv_nsec);
        }
    }
    return fwrite(durations_ns, sizeof *durations_ns, row_count, stdout) != row_count;
}
