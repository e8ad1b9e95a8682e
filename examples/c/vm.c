/* A small VM with a JIT for x86-64, which tells profilers about its code through jitperf.h.
 *
 * Its functions lie back to back and keep no frame pointer. All that concerns jitperf is in step(),
 * line() and announce(). docs/c.md has the commands that build and profile it.
 *
 *     usage: vm [SECONDS]
 */
#define _DEFAULT_SOURCE
#include <jitperf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

/* The language: each function takes one number, changes it, and returns it. Loops do not nest. */

enum opcode { ADD, MULTIPLY, ROTATE, CALL, REPEAT, AGAIN, RETURN };
enum { LEAF, INNER, MIDDLE, OUTER, FUNCTIONS };
enum { MAX_OPS = 8 };

struct op {
    enum opcode opcode;
    int32_t operand;
    uint32_t line;
};

/* The program is its own source file, so profilers show the lines below. */
#define OP(opcode, operand) {opcode, operand, __LINE__}

static const struct function {
    const char *name;
    struct op ops[MAX_OPS];
} program[FUNCTIONS] = {
    [LEAF] = {"wl_leaf",
              {
                  OP(REPEAT, 20000),
                  OP(MULTIPLY, 1103515245),
                  OP(ADD, 12345),
                  OP(ROTATE, 13),
                  OP(AGAIN, 0),
                  OP(RETURN, 0),
              }},
    [INNER] = {"wl_inner", {OP(ADD, 1), OP(CALL, LEAF), OP(RETURN, 0)}},
    [MIDDLE] = {"wl_middle", {OP(REPEAT, 10), OP(CALL, INNER), OP(AGAIN, 0), OP(RETURN, 0)}},
    [OUTER] = {"wl_outer", {OP(REPEAT, 10), OP(CALL, MIDDLE), OP(AGAIN, 0), OP(RETURN, 0)}},
};

/* The assembler, which notes what it does to the stack, and which line each instruction comes from. */

struct assembler {
    uint8_t *code;
    uint32_t size;
    jitperf_step steps[4];
    size_t step_count;
    jitperf_line lines[MAX_OPS];
    size_t line_count;
};

static void emit(struct assembler *a, const void *bytes, uint32_t count) {
    memcpy(a->code + a->size, bytes, count);
    a->size += count;
}

#define EMIT(a, literal) emit(a, literal, sizeof literal - 1)

/* Ends a jump or a call with the distance to its target. */
static void emit_target(struct assembler *a, const uint8_t *target) {
    int32_t distance = (int32_t)(target - (a->code + a->size + 4));
    emit(a, &distance, 4);
}

/* Says what the instruction that was just emitted does to the frame. */
static void step(struct assembler *a, uint16_t kind, uint16_t reg, uint32_t bytes) {
    a->steps[a->step_count++] = (jitperf_step){.offset = a->size, .kind = kind, .reg = reg, .bytes = bytes};
}

/* Says that the next instructions come from this line. */
static void line(struct assembler *a, uint32_t number) {
    a->lines[a->line_count] = (jitperf_line){.offset = a->line_count ? a->size : 0, .line = number};
    a->line_count++;
}

/* The JIT. The number lives in rdi, and a loop's counter in ebx. */

static void compile(struct assembler *a, const struct op *op, uint8_t *const entries[]) {
    const uint8_t *loop = NULL;
    EMIT(a, "\x53"); /* push rbx */
    step(a, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0);
    EMIT(a, "\x48\x83\xec\x20"); /* sub rsp, 32: where a real VM would spill */
    step(a, JITPERF_STEP_ALLOC, 0, 32);

    for (;; op++) {
        line(a, op->line);
        switch (op->opcode) {
        case ADD:
            EMIT(a, "\x48\x81\xc7"); /* add rdi, operand */
            emit(a, &op->operand, 4);
            break;
        case MULTIPLY:
            EMIT(a, "\x48\x69\xff"); /* imul rdi, rdi, operand */
            emit(a, &op->operand, 4);
            break;
        case ROTATE:
            EMIT(a, "\x48\xc1\xc7"); /* rol rdi, operand */
            emit(a, &op->operand, 1);
            break;
        case CALL:
            EMIT(a, "\xe8"); /* call */
            emit_target(a, entries[op->operand]);
            EMIT(a, "\x48\x89\xc7"); /* mov rdi, rax */
            break;
        case REPEAT:
            EMIT(a, "\xbb"); /* mov ebx, operand */
            emit(a, &op->operand, 4);
            loop = a->code + a->size;
            break;
        case AGAIN:
            EMIT(a, "\xff\xcb\x0f\x85"); /* dec ebx; jnz */
            emit_target(a, loop);
            break;
        case RETURN:
            EMIT(a, "\x48\x89\xf8\x48\x83\xc4\x20"); /* mov rax, rdi; add rsp, 32 */
            step(a, JITPERF_STEP_FREE, 0, 32);
            EMIT(a, "\x5b"); /* pop rbx */
            step(a, JITPERF_STEP_POP, JITPERF_X86_64_RBX, 0);
            EMIT(a, "\xc3"); /* ret */
            return;
        }
    }
}

/* Tells profilers about a finished function. If that fails, the VM goes on all the same. */
static void announce(const struct assembler *a, const char *name) {
    jitperf_function f = {
        .struct_size = sizeof f,
        .name = name,
        .code = a->code,
        .code_size = a->size,
        .unwind_kind = JITPERF_UNWIND_STEPS,
        .steps = a->steps,
        .step_count = a->step_count,
        .file = __FILE__,
        .lines = a->lines,
        .line_count = a->line_count,
    };
    if (jitperf_log(&f) < 0)
        fprintf(stderr, "vm: profilers will not see %s: %s\n", name, jitperf_error_message());
}

int main(int argc, char **argv) {
    enum { ARENA = 4096 };
    double seconds = argc > 1 ? atof(argv[1]) : 1;
    uint8_t *arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED) {
        perror("vm: mmap");
        return 1;
    }

    uint8_t *entries[FUNCTIONS];
    for (int i = 0; i < FUNCTIONS; i++) {
        struct assembler a = {.code = entries[i] = arena};
        compile(&a, program[i].ops, entries);
        if (jitperf_enabled())
            announce(&a, program[i].name);
        arena += a.size;
    }

    uint64_t (*outer)(uint64_t), result;
    memcpy(&outer, &entries[OUTER], sizeof outer);
    do
        result = outer(1);
    while (clock() < seconds * CLOCKS_PER_SEC);
    printf("%016llx\n", (unsigned long long)result);
    return 0;
}
