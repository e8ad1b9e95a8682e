/* A tracing JIT beside an interpreter that has declared its frames.
 *
 * A trace follows calls without making frames for them. So it is logged under the name of the function in which it
 * starts, and each call that it follows is an inline. That function's interpreted frame would be there a second time, so
 * the frame counts as native while the trace runs.
 */
#include "recipe.h"

struct frame {
    struct frame *caller;
    const char *volatile position;
    volatile unsigned char is_in_trace;
};

static struct frame *volatile top;
static struct code trace;

/* `w` calls walk, and `L` is walk's hot loop, which calls count. */
static const char start[] = "w", walk[] = "L";

__attribute__((noipa)) static void execute(const char *bytecode) {
    struct frame frame = {top, bytecode, 0};
    __atomic_signal_fence(__ATOMIC_RELEASE);
    top = &frame;
    if (*bytecode == 'w') {
        execute(walk);
    } else {
        frame.is_in_trace = 1;
        ((void (*)(long))trace.start)(1000000);
        frame.is_in_trace = 0;
    }
    top = frame.caller;
}

static void log_bytecode(const char *name, const char *bytecode, uint32_t line) {
    jitperf_line lines[] = {{0, line, 0, "walk.toy"}};
    jitperf_function f = jitperf_describe(name, bytecode, 1);
    f.flags = JITPERF_BYTECODE;
    f.lines = lines;
    f.line_count = 1;
    jitperf_log(&f);
}

static void compile_trace(void) {
    trace = new_code();
    emit_loop(&trace);
    uint32_t exit_offset = trace.size;
    EMIT(&trace, "\xc3"); /* ret */

    /* The loop on line 6 calls count, whose body is on line 10. */
    jitperf_inline calls[] = {{.name = "toy::count", .call_line = 6, .first_line = 9}};
    jitperf_position positions[] = {{.offset = 0, .line = 10, .inside = 1}, {.offset = exit_offset, .line = 7}};
    jitperf_function f = jitperf_describe("toy::walk", trace.start, trace.size);
    f.unwind_kind = JITPERF_UNWIND_LEAF;
    f.file = "walk.toy";
    f.inlines = calls;
    f.inline_count = 1;
    f.positions = positions;
    f.position_count = 2;
    jitperf_log(&f);
}

int main(void) {
    jitperf_declaration frames = jitperf_declaration_for((uintptr_t)execute);
    frames.top = jitperf_field(0);
    frames.previous = jitperf_field(offsetof(struct frame, caller));
    frames.position = jitperf_field(offsetof(struct frame, position));
    frames.is_native = jitperf_equals(jitperf_sized(jitperf_field(offsetof(struct frame, is_in_trace)), 1), 1);
    jitperf_declare_frames(&frames);
    jitperf_set_root((const void *)&top);

    log_bytecode("toy::start", start, 2);
    log_bytecode("toy::walk", walk, 6);
    compile_trace();
    while (clock() < CLOCKS_PER_SEC / 2)
        execute(start);
    return 0;
}
