/* Enters code without rules as an interpreter in assembly does: main > outer > inner > enter, which jumps on twice.
   With an argument, the second jump is a `ret`, which no search knows. Stale return addresses lie in enter's frame. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define FUNCTION(name) ".globl " name "\n.type " name ", @function\n" name ":\n"
#define ENTRY(name, jump) \
    FUNCTION(name) ".cfi_startproc\npush %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset 3, -16\nsub $96, %rsp\n" \
    ".cfi_def_cfa_offset 112\nlea 1f(%rip), %rbx\njmp " name "_rest\n.size " name ", .-" name "\n" \
    FUNCTION(name "_rest") jump "\n1: add $96, %rsp\npop %rbx\nret\n.cfi_endproc\n.size " name "_rest, .-" name "_rest\n"
__asm__(".text\n" ENTRY("enter", "jmp *%rdi") ENTRY("enter_by_return", "push %rdi\nret"));
void enter(void *code), enter_by_return(void *code);

static void *code;
static int by_return;

__attribute__((noipa)) void inner(void) {
    by_return ? enter_by_return(code) : enter(code);
    __asm__ volatile("");
}

__attribute__((noipa)) void outer(void) {
    inner();
    __asm__ volatile("");
}

int main(int count, char **arguments) {
    // mov ecx, 10000000; again: dec ecx; jnz again; jmp rbx
    static const char trace[] = "\xb9\x80\x96\x98\0\xff\xc9\x75\xfc\xff\xe3";
    code = memcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), trace, sizeof trace);
    by_return = count > 1;
    void (*volatile call)(void) = outer;
    while (clock() < CLOCKS_PER_SEC / 3)
        call();
    return 0;
}
