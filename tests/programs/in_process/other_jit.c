/* Another JIT in the same program, which defines the two symbols of GDB's JIT interface as LLVM does. */
#include <stdint.h>
#include <stdlib.h>

struct entry {
    struct entry *next, *previous;
    const char *file;
    uint64_t size;
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1, 0, NULL, NULL};

__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile("" ::: "memory"); }

/* This crashes unless the agent has put its files into this list, and has kept the links whole. */
void other_jit_checks_the_list(void) {
    struct entry *first = __jit_debug_descriptor.first;
    for (struct entry *entry = first; entry->next; entry = entry->next)
        if (entry->next->previous != entry)
            abort();
}
