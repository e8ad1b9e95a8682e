/* A VM that uses the header, and that does what its argument says before it logs a function and runs it. */
#define _GNU_SOURCE
#include <jitperf.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int announce(const char *name, const void *code) {
    jitperf_function function = jitperf_describe(name, code, 6);
    function.unwind_kind = JITPERF_UNWIND_LEAF;
    return jitperf_log(&function);
}

int main(int count, char **arguments) {
    const char *step = count > 1 ? arguments[1] : "";
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6); /* dec rdi; jnz back; ret */
    jitperf_enabled(); /* The first call looks for the library. */
    if (strstr(step, "early"))
        announce("early", code + 16);
    if (strstr(step, "prepared") && (jitperf_open() || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        return 2;
    if (strstr(step, "nobody") && setuid(65534))
        return 2;
    /* From here, any system call but read, write and exit kills. */
    if (strstr(step, "strict") && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
        return 2;
    int failed = announce("countdown", code) || jitperf_failure();
    ((void (*)(long))code)(count > 2 ? 2000000000 : 300000000); /* Any second argument makes it run long. */
    syscall(SYS_exit, write(1, "done\n", 5) != 5 || failed);
}
