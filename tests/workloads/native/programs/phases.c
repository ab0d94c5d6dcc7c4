/* usage: phases MILLIONS [ODDITY]. `longer` does 3 FLOP for each one of `shorter`'s, and each
   prints its own CPU time. With MILLIONS as "-", that number is read from the input. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PHASE(name) __attribute__((noipa)) double name(long n, double x) { \
    for (long i = 0; i < n; i++) x += 0.1; \
    return x; }
PHASE(longer)
PHASE(shorter)

static void timed(const char *name, double (*phase)(long, double), long n) {
    clock_t start = clock();
    phase(n, 0);
    printf("%s %f\n", name, (double)(clock() - start) / CLOCKS_PER_SEC);
}

static void *briefly(void *unused) { return longer(200000, 0) ? unused : 0; }

int main(int count, char **words) {
    long n = atol(words[1]);
    const char *oddity = count > 2 ? words[2] : "";
    if (!strcmp(words[1], "-") && scanf("%ld", &n) != 1) return 3;
    timed("longer", longer, 3000000 * n);
    timed("shorter", shorter, 1000000 * n);
    int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (!strcmp(oddity, "jit")) {
        void *code = mmap(0, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* dec rdi; jnz back; ret */
        timed("jit", code, 4000000 * n);
    }
    for (int i = 0; i < 2500 && !strcmp(oddity, "threads"); i++) {
        pthread_t thread;
        pthread_create(&thread, 0, briefly, 0), pthread_join(thread, 0);
    }
    if (!strcmp(oddity, "patch")) {
        mprotect((void *)((long)longer & -4096), 4096, all);
        *(volatile char *)longer = 0xC3;
    }
}
