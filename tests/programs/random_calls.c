// Spends argv[1] CPU milliseconds in stacks of 200 frames, of which no two are alike.
#include <stdlib.h>
#include <time.h>

static unsigned long seed;
void left(int), right(int);

__attribute__((noipa)) static void leaf(void) {
    for (volatile int i = 0; i < 40000; i++) {
    }
}

#define STEP(name)                                        \
    __attribute__((noipa)) void name(int depth) {         \
        seed = seed * 6364136223846793005 + 1;            \
        if (depth == 0) leaf();                           \
        else (seed >> 63 ? left : right)(depth - 1);      \
        __asm__ volatile("");                             \
    }
STEP(left)
STEP(right)

int main(int count, char **arguments) {
    while (clock() < atol(arguments[1]) * (CLOCKS_PER_SEC / 1000)) left(199);
    return 0;
}
