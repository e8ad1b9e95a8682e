/* A collector that moves code.
 *
 * Free the function and log it again where it now is. If its name and its rules are no longer at hand, call
 * jitperf_moved, which reads them back from the dump and takes a few microseconds.
 */
#include "recipe.h"

static void move(struct code *code, unsigned char *to) {
    memmove(to, code->start, code->size);
    code->start = to;
    jitperf_freed(&code->id);
    announce(code, "count");
}

int main(void) {
    struct code code = new_code();
    EMIT(&code, "\x48\x83\xec\x18"), step(&code, JITPERF_STEP_ALLOC, 0, 24); /* sub rsp, 24 */
    emit_loop(&code);
    EMIT(&code, "\x48\x83\xc4\x18"), step(&code, JITPERF_STEP_FREE, 0, 24); /* add rsp, 24 */
    EMIT(&code, "\xc3");
    announce(&code, "count");

    for (int collection = 0; collection < 5; collection++) {
        run(&code, NULL, NULL, 40);
        move(&code, new_code().start);
    }
    return 0;
}
