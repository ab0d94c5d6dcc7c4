/* usage: native NAME SCALE [FIFO FIFO]. Loops that are cheap and dear to count. Each call is timed, and for
   each function this prints its name, its FLOP and its seconds. With the FIFOs it takes turns with a twin. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KERNEL __attribute__((noipa)) void
enum { LARGE = 1 << 23, IN_L1 = 1 << 10, IN_L2 = 1 << 13, IN_L3 = 1 << 18, SIDE = 200, ROWS = 1 << 19, PER_ROW = 12, TURNS = 30 };

#define TRIAD(name) KERNEL name(double *restrict a, double *restrict b, double *restrict c, long n, long times) { \
    while (times--) { for (long i = 0; i < n; i++) a[i] = b[i] + 3 * c[i]; asm volatile("" ::: "memory"); } }
TRIAD(triad_l1) TRIAD(triad_l2) TRIAD(triad_l3) TRIAD(triad_dram)

KERNEL stencil(double *restrict to, const double *restrict u, long n) {
#pragma omp parallel for
    for (long i = n * n; i < n * n * (n - 1); i++)
        to[i] = 0.4 * u[i] + 0.1 * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n]);
}

KERNEL spmv(double *restrict y, const int *columns, const double *values, const double *x, long n) {
#pragma omp parallel for
    for (long row = 0; row < n; row++) {
        double sum = 0;
        for (long k = row * PER_ROW; k < (row + 1) * PER_ROW; k++) sum += values[k] * x[columns[k]];
        y[row] = sum;
    }
}

/* One FLOP a turn, whichever way it goes. */
KERNEL branchy(double *sums, const int *choices, long n) {
    double a = 0, b = 0, c = 1;
    for (long i = 0; i < n; i++) {
        int choice = choices[i & 1023];
        if (choice & 1) { a += 0.5; asm volatile(""); }
        else if (choice & 2) { b += 0.25; asm volatile("nop"); }
        else c *= 0.999;
        if (choice & 4) asm volatile("nop");
    }
    sums[0] = a, sums[1] = b, sums[2] = c;
}

__attribute__((noipa)) double tiny(double x) { return x * 1.5; }
KERNEL tiny_caller(double *a, long n) { for (long i = 0; i < n; i++) a[i & 511] = tiny(a[512 + (i & 511)]); }
__attribute__((noipa)) double calls(int n) { return n < 2 ? 1 : calls(n - 1) + calls(n - 2); }

/* At the same addresses in every run: at random ones, Zen's L1 is up to 40% slower in some. */
static double *numbers(long n) {
    static char *place = (char *)(1L << 40);
    double *array = mmap(place += 8 * n, 8 * n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < n; i++) array[i] = i % 17;
    return array;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int count, char **words) {
    double *a = numbers(LARGE), *b = numbers(LARGE) + 64, *c = numbers(LARGE) + 128, scale = atof(words[2]);
    int *columns = malloc(4 * ROWS * PER_ROW), mixed = !strcmp(words[1], "mixed");
    for (long k = 0; k < ROWS * PER_ROW; k++) columns[k] = k * 2654435761u % ROWS;
    struct { const char *name; double flops, seconds; } rows[9] = {0};
    /* "mixed" runs a little of each in turn, as a time step does. */
    long steps = (mixed ? 25 : 200) * scale + 1, turn = steps / TURNS + 1;
    int mine = count > 4 ? open(words[3], O_RDWR) : -1, twins = count > 4 ? open(words[4], O_RDWR) : -1;
    for (long step = 0; step < steps; step++) {
        int row = -1;
        char token;
        /* The nap lets the twin's OpenMP threads stop spinning. */
        if (mine >= 0 && step % turn == 0 && (read(mine, &token, 1) != 1 || usleep(15000))) return 1;
#define CASE(function, work, call) \
    if (row++, mixed || !strcmp(words[1], #function)) { \
        double start = now(); call; \
        rows[row].name = #function, rows[row].flops += work, rows[row].seconds += now() - start; }
        CASE(triad_l1, 2e5 * IN_L1, triad_l1(a, b, c, IN_L1, 100000))
        CASE(triad_l2, 8e3 * IN_L2, triad_l2(a, b, c, IN_L2, 4000))
        CASE(triad_l3, 200.0 * IN_L3, triad_l3(a, b, c, IN_L3, 100))
        CASE(triad_dram, 2.0 * (LARGE - 128), triad_dram(a, b, c, LARGE - 128, 1))
        CASE(stencil, 8.0 * SIDE * SIDE * (SIDE - 2), stencil(a, b, SIDE))
        CASE(spmv, 2.0 * ROWS * PER_ROW, spmv(a, columns, b, c, ROWS))
        CASE(branchy, 8e6, branchy(a, columns, 8000000))
        CASE(tiny, 6e6, tiny_caller(a, 6000000))
        CASE(calls, 2178308, a[0] = calls(31))
        if (mine >= 0 && ((step + 1) % turn == 0 || step + 1 == steps) && write(twins, "", 1) != 1) return 1;
    }
    for (int row = 0; row < 9; row++)
        if (rows[row].name) printf("%s %.0f %f\n", rows[row].name, rows[row].flops, rows[row].seconds);
}
