/* A loop that goes on in optimised code, in the frame that the baseline code has made.
 *
 * The optimised code's steps begin at offset 0 with the frame as it takes it over, and go on from there.
 */
#include "recipe.h"

int main(void) {
    struct code baseline = new_code(), optimised = new_code();

    EMIT(&baseline, "\x53"), step(&baseline, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0); /* push rbx */
    EMIT(&baseline, "\x48\x83\xec\x10"), step(&baseline, JITPERF_STEP_ALLOC, 0, 16);    /* sub rsp, 16 */
    EMIT(&baseline, "\xff\xe6");                                                        /* jmp rsi */
    announce(&baseline, "count [baseline]");

    step(&optimised, JITPERF_STEP_PUSH, JITPERF_X86_64_RBX, 0);
    step(&optimised, JITPERF_STEP_ALLOC, 0, 16);
    EMIT(&optimised, "\x48\x83\xec\x30"), step(&optimised, JITPERF_STEP_ALLOC, 0, 48); /* sub rsp, 48 */
    emit_loop(&optimised);
    EMIT(&optimised, "\x48\x83\xc4\x40"), step(&optimised, JITPERF_STEP_FREE, 0, 64);    /* add rsp, 64 */
    EMIT(&optimised, "\x5b"), step(&optimised, JITPERF_STEP_POP, JITPERF_X86_64_RBX, 0); /* pop rbx */
    EMIT(&optimised, "\xc3");
    announce(&optimised, "count");

    run(&baseline, optimised.start, NULL, 200);
    return 0;
}
