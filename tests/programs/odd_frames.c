/* Calls a leaf from a frame of the kind that the argument names. The other stack lies a little below the thread's
 * own, so that one copy holds both. */
#include "../../examples/recipes/recipe.h"

enum { R12 = JITPERF_X86_64_R12, RSP = JITPERF_X86_64_RSP };

static void call_from_a_realigned_frame(struct code *c) {
    EMIT(c, "\x49\x89\xe4"), step(c, JITPERF_STEP_SET_FRAME_BASE, R12, 0); /* mov r12, rsp */
    EMIT(c, "\x48\x81\xe4\x00\xff\xff\xff\xff\xd6");                       /* and rsp, -256; call rsi */
    EMIT(c, "\x4c\x89\xe4"), step(c, JITPERF_STEP_RESET_STACK, 0, 0);      /* mov rsp, r12 */
}

static void call_on_another_stack(struct code *c, int stores_the_old_one) {
    EMIT(c, "\x49\x89\xe4\x48\x8d\x94\x24\x00\xfc\xff\xff");             /* mov r12, rsp; lea rdx, [rsp - 1024] */
    EMIT(c, "\x48\x89\xd4"), step(c, JITPERF_STEP_SWITCH_STACK, R12, 0); /* mov rsp, rdx */
    if (stores_the_old_one) {
        EMIT(c, "\x41\x54"), step(c, JITPERF_STEP_SWITCH_STACK_STORED, RSP, 0); /* push r12 */
        EMIT(c, "\x50"), step(c, JITPERF_STEP_ALLOC, 0, 8);                     /* push rax */
        EMIT(c, "\x45\x31\xe4\xff\xd6\x4c\x8b\x64\x24\x08"); /* xor r12d, r12d; call rsi; mov r12, [rsp + 8] */
    } else {
        EMIT(c, "\xff\xd6"); /* call rsi */
    }
    EMIT(c, "\x4c\x89\xe4"), step(c, JITPERF_STEP_SWITCH_BACK, 0, 0); /* mov rsp, r12 */
}

int main(int argc, char **argv) {
    struct code odd = new_code(), leaf = new_code();
    if (argc < 2)
        return 2;
    EMIT(&odd, "\x41\x54"), step(&odd, JITPERF_STEP_PUSH, R12, 0);
    if (!strcmp(argv[1], "base"))
        call_from_a_realigned_frame(&odd);
    else
        call_on_another_stack(&odd, !strcmp(argv[1], "stored"));
    EMIT(&odd, "\x41\x5c"), step(&odd, JITPERF_STEP_POP, R12, 0);
    EMIT(&odd, "\xc3");
    emit_loop(&leaf);
    EMIT(&leaf, "\xc3");

    /* The marks of a gap lie between the loads, for each reader to pass over. */
    struct code earlier = new_code();
    EMIT(&earlier, "\xc3");
    announce(&earlier, "earlier");
    jitperf_set_enabled(0);
    jitperf_set_enabled(1);
    jitperf_wants_replay();
    announce(&odd, "odd");
    announce(&leaf, "count");
    run(&odd, leaf.start, NULL, 200);
    return 0;
}
