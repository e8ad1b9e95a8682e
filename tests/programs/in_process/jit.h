/* A JIT for x86-64 whose functions have no frame pointer, overwrite two callee-saved registers, and make one call. */
#include <jitperf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

enum { CODE_SIZE = 22, CALL_OFFSET = 12, STRIDE = 24, SHAPES = 7 };

typedef void (*callee)(void);
typedef void (*compiled)(callee);

static inline unsigned char *code_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return (unsigned char *)memory;
}

/* Each shape has another size of frame, so the rules of one are wrong for all the others. */
static inline unsigned char frame_size(unsigned shape) { return (unsigned char)(8 + 16 * (shape % SHAPES)); }

static inline void emit(unsigned char *code, unsigned shape) {
    const unsigned char bytes[CODE_SIZE] = {
        0x53, 0x41, 0x54,                    /* push rbx; push r12 */
        0x48, 0x83, 0xec, frame_size(shape), /* sub rsp, … */
        0x31, 0xdb, 0x45, 0x31, 0xe4,        /* xor ebx, ebx; xor r12d, r12d */
        0xff, 0xd7,                          /* call rdi */
        0x48, 0x83, 0xc4, frame_size(shape), /* add rsp, … */
        0x41, 0x5c, 0x5b, 0xc3,              /* pop r12; pop rbx; ret */
    };
    memcpy(code, bytes, sizeof bytes);
}

/* The function starts at `line` of main.lox. At the next line it calls `helper`, which is inlined, and which makes the
 * real call at `line` + 1000 of lib.lox. */
static inline jitperf_id announce(const char *name, const unsigned char *code, unsigned shape, uint32_t line) {
    const jitperf_step steps[] = {
        {1, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0}, {3, JITPERF_STEP_PUSH, JITPERF_X86_64_R12, 0},
        {7, JITPERF_STEP_ALLOC, 0, frame_size(shape)}, {18, JITPERF_STEP_FREE, 0, frame_size(shape)},
        {20, JITPERF_STEP_POP, JITPERF_X86_64_R12, 0}, {21, JITPERF_STEP_POP, JITPERF_X86_64_RBX, 0},
    };
    const jitperf_inline inlines[] = {{"helper", "main.lox", line + 1, 0, 0, 0}};
    const jitperf_position positions[] = {
        {0, line, 0, 0, "main.lox"},
        {7, line + 999, 0, 1, "lib.lox"},
        {CALL_OFFSET, line + 1000, 0, 1, "lib.lox"},
        {14, line + 2, 0, 0, "main.lox"},
    };
    jitperf_id id = {0, 0, 0};
    if (jitperf_enabled()) {
        jitperf_function f = jitperf_describe(name, code, CODE_SIZE);
        f.unwind_kind = JITPERF_UNWIND_STEPS;
        f.steps = steps, f.step_count = 6;
        f.inlines = inlines, f.inline_count = 1;
        f.positions = positions, f.position_count = 4;
        f.id = &id;
        CHECK(jitperf_log(&f) == 0);
    }
    return id;
}

static inline jitperf_id compile(const char *name, unsigned char *code, unsigned shape, uint32_t line) {
    emit(code, shape);
    return announce(name, code, shape, line);
}
