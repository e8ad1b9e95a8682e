// An interpreter that jumps into traces, which have no rules and no frame pointer, and leave their frames unwritten.
// Before each jump it calls helpers, directly and through pointers, whose return addresses stay in those frames.
// The true stack of a trace is main > run_script > (nested > interpret > builtin >) interpret > trace.
// Usage: jumped_into MILLISECONDS jump|call
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define APART __attribute__((noinline, noclone))
enum { TRACES = 48, SPACING = 64 };

static unsigned char *traces, *entry;
static volatile long sink;

static void spin(int rounds) {
    while (rounds--) sink++;
}

APART void helper_leaf(void) { spin(3000); }
static void (*volatile hook)(void) = helper_leaf;
APART void helper_direct(void) { helper_leaf(), sink++; }
APART void helper_indirect(void) { hook(), sink++; }
APART void helper_switch(int kind) {
    volatile char room[40];
    switch (room[0] = kind % 7) {
    case 0: helper_direct(); break;
    case 1: helper_indirect(); break;
    case 2: hook(); break;
    case 3: helper_leaf(); break;
    case 4: sink += rand(); break;
    case 5: free(malloc(kind)); break;
    }
    sink += room[0];
}
APART void called_by_trace(void) { spin(8000); }

// With `entry`, a stub is called that saves registers and jumps on, as in YJIT.
APART void interpret(int trace, void (*builtin)(int)) {
    if (builtin) return builtin(trace), (void)sink++;
    rand() % 2 ? helper_switch(rand()) : helper_indirect();
    if (entry) return ((void (*)(void *, void *))entry)(traces + trace * SPACING, called_by_trace), (void)sink++;
    __asm__ volatile("lea 1f(%%rip), %%rbx; mov $0x5eed, %%ebp; jmp *%0; 1:"
                     : : "r"(traces + trace * SPACING), "S"(called_by_trace)
                     : "rax", "rbx", "rcx", "rdx", "rdi", "rbp", "r8", "r9", "r10", "r11", "memory");
}

APART void builtin(int trace) { interpret(trace, NULL), sink++; }
APART void nested(int trace) { interpret(trace, builtin), sink++; }

APART void run_script(int milliseconds) {
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        int trace = rand() % TRACES;
        trace % 2 ? nested(trace) : interpret(trace, NULL);
    }
}

int main(int argc, char **argv) {
    traces = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int trace = 0; trace < TRACES; trace++) {
        // sub rsp, SIZE; mov ecx, 100000; again: dec ecx; jnz again; call rsi or nothing; add rsp, SIZE; jmp rbx
        unsigned char code[] = "\x48\x81\xec....\xb9\xa0\x86\x01\0\xff\xc9\x75\xfc\x90\x90\x48\x81\xc4....\xff\xe3";
        int32_t size = 16 * (trace / 2);
        memcpy(code + 3, &size, 4), memcpy(code + 21, &size, 4);
        if (trace % 4 < 2) memcpy(code + 16, "\xff\xd6", 2);
        memcpy(traces + trace * SPACING, code, sizeof code);
    }
    if (strcmp(argv[2], "call") == 0) {
        // push rbp; push rbx; push r12; mov ebp, 0x5eed; lea rbx, [back]; jmp rdi; back: pop r12; pop rbx; pop rbp; ret
        static const char stub[] = "\x55\x53\x41\x54\xbd\xed\x5e\0\0\x48\x8d\x1d\x02\0\0\0\xff\xe7\x41\x5c\x5b\x5d\xc3";
        entry = memcpy(traces + TRACES * SPACING, stub, sizeof stub);
    }
    run_script(atoi(argv[1]));
    return 0;
}
