// Four functions that take 50, 25, 15 and 10% of the time. With -DSLOWER the last takes 5% of the whole more.
#include <stdlib.h>

#ifdef SLOWER
#line 100
#define LAST 15
#else
#define LAST 10
#endif

static volatile unsigned long result;

#define work(amount)                                                         \
    unsigned long x = result;                                                \
    for (int i = amount * (1000 + rand() % 1000); i > 0; i--) x = x * x + 1; \
    result = x

__attribute__((noinline)) void parse(void) { work(50); }
__attribute__((noinline)) void layout(void) { work(25); }
__attribute__((noinline)) void paint(void) { work(15); }
__attribute__((noinline)) void encode(void) { work(LAST); }

int main(void) {
    for (int round = 0; round < 5000; round++) parse(), layout(), paint(), encode();
}
