/* What the recipes share: just enough of an x86-64 assembler, which notes steps as it goes. */
#include <jitperf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

struct code {
    unsigned char *start;
    uint32_t size, step_count;
    jitperf_step steps[16];
    jitperf_id id;
};

/* Room for one function, at an address that has not been used. */
static inline struct code new_code(void) {
    static unsigned char *next;
    if (!next)
        next = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (next == MAP_FAILED)
        abort();
    return (struct code){.start = (next += 64)};
}

#define EMIT(code, bytes) (memcpy((code)->start + (code)->size, bytes, sizeof bytes - 1), (code)->size += sizeof bytes - 1)

/* Notes what the last instruction has done to the frame, or before the first, what the frame is like already. */
static inline void step(struct code *code, uint16_t kind, uint16_t reg, uint32_t bytes) {
    code->steps[code->step_count++] = (jitperf_step){code->size, kind, reg, bytes};
}

static inline void emit_jump(struct code *code, const unsigned char *target) {
    int32_t distance = (int32_t)(target - (code->start + code->size + 5));
    EMIT(code, "\xe9....");
    memcpy(code->start + code->size - 4, &distance, 4);
}

/* The work of every recipe: 1: dec rdi; jnz 1b */
static inline void emit_loop(struct code *code) {
    EMIT(code, "\x48\xff\xcf\x75\xfb");
}

static inline void announce(struct code *code, const char *name) {
    jitperf_function f = jitperf_describe(name, code->start, code->size);
    f.unwind_kind = JITPERF_UNWIND_STEPS;
    f.steps = code->steps;
    f.step_count = code->step_count;
    f.id = &code->id;
    jitperf_log(&f);
}

/* Calls code(rounds, second, third) again and again. */
__attribute__((noipa, unused)) static void run(const struct code *code, void *second, void *third, int milliseconds) {
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        ((void (*)(long, void *, void *))code->start)(1000000, second, third);
}
