// Runs 40 generated functions in turn, each of which calls the same loop directly. Prints the address of that loop.
#include <jitperf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static char *next;

__attribute__((noinline)) char *compile(const char *name, const char *code, size_t size) {
    jitperf_function function = jitperf_describe(name, memcpy(next, code, size), size);
    jitperf_log(&function);
    next += size;
    return next - size;
}

int main(void) {
    next = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *loop = compile("loop", "\x48\xff\xcf\x75\xfb\xc3", 6); // again: dec rdi; jnz again; ret
    char *callers[40];
    for (int number = 0; number < 40; number++) {
        char name[16], code[] = "\xe8....\xc3"; // call loop; ret
        int32_t distance = loop - (next + 5);
        memcpy(code + 1, &distance, 4);
        sprintf(name, "caller_%d", number);
        callers[number] = compile(name, code, 6);
    }
    for (int turn = 0; turn < 400; turn++) ((void (*)(long))callers[turn % 40])(turn % 40 == 39 ? 50000000 : 3000000);
    printf("%p\n", loop);
}
