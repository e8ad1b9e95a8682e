/* Spends half a second in a function that no dynamic symbol names. */
#include <time.h>

static __attribute__((noipa)) void grind(void) {
    for (volatile int step = 0; step < 1000000; step++) {}
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 2)
        grind();
    return 0;
}
