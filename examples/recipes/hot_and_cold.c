/* A function whose rarely run blocks lie apart from it.
 *
 * Log each part by itself. The cold part starts inside the function's frame, so its steps begin at offset 0 with
 * those of the prologue. Under the same name, the two parts add up.
 */
#include "recipe.h"

static void frame_steps(struct code *code) {
    step(code, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0);
    step(code, JITPERF_STEP_ALLOC, 0, 32);
}

int main(void) {
    struct code hot = new_code(), cold = new_code();

    EMIT(&hot, "\x53"), step(&hot, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0); /* push rbx */
    EMIT(&hot, "\x48\x83\xec\x20"), step(&hot, JITPERF_STEP_ALLOC, 0, 32);    /* sub rsp, 32 */
    emit_jump(&hot, cold.start);
    unsigned char *back = hot.start + hot.size;
    EMIT(&hot, "\x48\x83\xc4\x20"), step(&hot, JITPERF_STEP_FREE, 0, 32);    /* add rsp, 32 */
    EMIT(&hot, "\x5b"), step(&hot, JITPERF_STEP_POP, JITPERF_X86_64_RBX, 0); /* pop rbx */
    EMIT(&hot, "\xc3");

    frame_steps(&cold);
    emit_loop(&cold);
    emit_jump(&cold, back);

    announce(&hot, "count");
    announce(&cold, "count");
    run(&hot, NULL, NULL, 200);
    return 0;
}
