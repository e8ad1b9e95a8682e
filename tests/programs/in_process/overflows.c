/* Writes past the end of a block below JIT code, for AddressSanitizer to report. */
#include "jit.h"

static void overflow(void) {
    volatile char *volatile block = malloc(8);
    block[8] = 1;
}

int main(void) {
    unsigned char *code = code_memory(STRIDE);
    compile("f", code, 0, 1);
    ((compiled)code)(overflow);
    return 0;
}
