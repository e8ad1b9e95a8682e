// Spends its time in outer > first > second > third, of which only outer has a frame: half as JIT code, half as native.
#include <jitperf.h>
#include <string.h>
#include <sys/mman.h>

#define INLINED static inline __attribute__((always_inline))

INLINED void native_third(void) { for (volatile long round = 0; round < 400000000; round++) {} }
INLINED void native_second(void) { native_third(); }
INLINED void native_first(void) { native_second(); }
__attribute__((noinline)) void native_outer(void) { native_first(); }

int main(void) {
    // push rbp; mov rbp, rsp; again: dec rdi; jnz again; pop rbp; ret
    static const char code[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    jitperf_inline inlines[] = {{"first", NULL, 11, 0, 0, 20}, {"second", "a.toy", 21, 0, 1, 30}, {"third", "b.toy", 31, 0, 2, 40}};
    jitperf_position positions[] = {{0, 10, 0, 0, NULL}, {4, 41, 0, 3, "c.toy"}, {9, 12, 0, 0, NULL}};
    jitperf_log(&(jitperf_function){
        .struct_size = sizeof(jitperf_function), .name = "outer", .file = "main.toy", .first_line = 10,
        .code = memcpy(memory, code, sizeof code), .code_size = sizeof code - 1,
        .inlines = inlines, .inline_count = 3, .positions = positions, .position_count = 3});
    ((void (*)(long))memory)(400000000);
    native_outer();
    return 0;
}
