/* An interpreter whose frames show in profiles, with their current lines, at no cost between samples. Any CPU.
 *
 * It declares where its frames are, and logs each function's bytecode. The agent is dormant, so nothing is logged until
 * a profiler wants it.
 */
#include <jitperf.h>
#include <stdlib.h>
#include <time.h>

struct function {
    const char *name;
    uint32_t first_line;
    /* Each instruction has a line of its own. A letter calls that function, a dot does some work, and the NUL returns. */
    const char *bytecode;
};

struct frame {
    struct frame *caller;
    const char *volatile next;
};

struct vm {
    struct frame *volatile top;
    volatile long work;
};

static const struct function program[] = {{"toy::start", 1, "bb"}, {"toy::walk", 5, "c.c"}, {"toy::count", 10, "...."}};

/* The dispatch loop must stay a function of its own. */
__attribute__((noinline)) static void execute(struct vm *vm, const struct function *function) {
    const char *next = function->bytecode;
    struct frame frame = {vm->top, next};
    /* The frame must be complete before the profiler can reach it. */
    __atomic_signal_fence(__ATOMIC_RELEASE);
    vm->top = &frame;
    for (char instruction; (instruction = *next++);) {
        if (instruction == '.') {
            for (int i = 0; i < 10000; i++)
                vm->work++;
        } else {
            frame.next = next;
            execute(vm, &program[instruction - 'a']);
        }
    }
    vm->top = frame.caller;
}

static void declare_frames(void) {
    jitperf_declaration frames = jitperf_declaration_for((uintptr_t)execute);
    frames.top = jitperf_field(offsetof(struct vm, top));
    frames.previous = jitperf_field(offsetof(struct frame, caller));
    frames.position = jitperf_field(offsetof(struct frame, next));
    frames.position_is_next = 1;
    jitperf_declare_frames(&frames);
}

static void log_bytecode(const struct function *function) {
    jitperf_line lines[16] = {{0, 0, 0, NULL}};
    jitperf_function f = jitperf_describe(function->name, function->bytecode, strlen(function->bytecode) + 1);
    for (uint32_t offset = 0; offset < f.code_size; offset++)
        lines[offset] = (jitperf_line){offset, function->first_line + 1 + offset, 0, NULL};
    f.flags = JITPERF_BYTECODE;
    f.file = "walk.toy";
    f.lines = lines;
    f.line_count = f.code_size;
    jitperf_log(&f);
}

static void log_program(void) {
    for (size_t index = 0; index < sizeof program / sizeof *program; index++)
        log_bytecode(&program[index]);
}

int main(int count, char **arguments) {
    struct vm vm = {NULL, 0};
    jitperf_settings settings = jitperf_default_settings();
    settings.flags = JITPERF_DORMANT;
    jitperf_configure(&settings);
    declare_frames();
    jitperf_set_root(&vm);
    log_program();

    clock_t end = (count > 1 ? atol(arguments[1]) : 1) * CLOCKS_PER_SEC;
    while (clock() < end) {
        if (jitperf_wants_replay())
            log_program();
        execute(&vm, program);
    }
    jitperf_set_root(NULL);
    return 0;
}
