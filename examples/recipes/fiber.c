/* A function that runs on a stack of its own.
 *
 * A sample holds a copy of one stack only. So say that the stub is the outermost frame while the fiber runs: its
 * stacks then end there and count as whole, and no unwinder makes up a caller from stale words.
 */
#include "recipe.h"

int main(void) {
    static _Alignas(16) char stack[1 << 16];
    struct code enter = new_code(), body = new_code();

    EMIT(&enter, "\x53"), step(&enter, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0); /* push rbx */
    step(&enter, JITPERF_STEP_REMEMBER, 0, 0);
    EMIT(&enter, "\x48\x89\xe3");                                             /* mov rbx, rsp */
    EMIT(&enter, "\x48\x89\xd4"), step(&enter, JITPERF_STEP_OUTERMOST, 0, 0); /* mov rsp, rdx */
    EMIT(&enter, "\xff\xd6");                                                 /* call rsi */
    EMIT(&enter, "\x48\x89\xdc"), step(&enter, JITPERF_STEP_RECALL, 0, 0);    /* mov rsp, rbx */
    EMIT(&enter, "\x5b"), step(&enter, JITPERF_STEP_POP, JITPERF_X86_64_RBX, 0); /* pop rbx */
    EMIT(&enter, "\xc3");
    announce(&enter, "fiber");

    emit_loop(&body);
    EMIT(&body, "\xc3");
    announce(&body, "count");

    run(&enter, body.start, stack + sizeof stack - 256, 200);
    return 0;
}
