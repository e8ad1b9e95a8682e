/* The least that makes a program a JIT for x86-64: code at a fixed address, and its .eh_frame. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define CODE ((unsigned char *)0x10000000)
#define TABLE (CODE + 0x800)

/* Weak, so that a C program gets no static copy from libgcc. */
__attribute__((weak)) void __register_frame(void *table);
__attribute__((weak)) void __deregister_frame(void *table);

/* Calls its first argument, from a frame of 24 bytes: sub rsp, 24; call rdi; add rsp, 24; ret */
static const unsigned char caller[] = {0x48, 0x83, 0xec, 24, 0xff, 0xd7, 0x48, 0x83, 0xc4, 24, 0xc3};

static inline void generate(void) {
    static const unsigned char table[] = {
        /* CIE with relative pointers: the CFA is rsp + 8, and the return address lies below it. */
        20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
        /* FDE for the code 0x820 bytes back: the CFA is rsp + 32 from offset 4 to 10. */
        20, 0, 0, 0, 28, 0, 0, 0, 0xe0, 0xf7, 0xff, 0xff, sizeof caller, 0, 0, 0, 0, 0x44, 0x0e, 32, 0x46, 0x0e, 8, 0,
        0, 0, 0, 0};
    mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(CODE, caller, sizeof caller);
    memcpy(TABLE, table, sizeof table);
}
