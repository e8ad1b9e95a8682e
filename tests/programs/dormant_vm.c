/* A VM that ships with a dormant agent. It compiles "outer" and "inner" at once, and runs them between the
 * commands on its standard input, each of which it answers with a line once it has been through its loop:
 *
 *   ?      only answers, with its pid and whether it is logging
 *   c      compiles "late"
 *   0, 1   switches logging off or on
 *   d      closes the descriptors that it does not know
 *   f      forks; the child takes over the commands
 *   F      the same, but the parent does not go through its loop first
 *   q      quits, and in a child hands the commands back to the parent
 *   s      runs its loop where any system call kills it, and quits
 *
 * With BUSY set, it runs its code while it waits for a command. With RARELY too, it passes no safepoint meanwhile.
 * An argument names a library with another copy of the agent, through which "plug-in" is logged.
 */
#define _GNU_SOURCE
#include "../../examples/recipes/recipe.h"

#include <assert.h>
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct code outer, inner;
static void *plug_in;

static void announce_all(void) {
    announce(&outer, "outer");
    announce(&inner, "inner");
}

static void safepoint(void) {
    if (jitperf_wants_replay())
        announce_all();
    if (plug_in && ((int (*)(void))dlsym(plug_in, "jitperf_wants_replay"))()) {
        jitperf_function f = jitperf_describe("plug-in", inner.start, inner.size);
        assert(((int (*)(jitperf_function *))dlsym(plug_in, "jitperf_log"))(&f) == 0);
    }
}

static void without_system_calls(void) {
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    for (int enabled = 0; enabled < 100; enabled++) {
        safepoint();
        announce_all();
        assert(jitperf_freed(&inner.id) == 0 && jitperf_open() == 0 && !jitperf_enabled());
        jitperf_trampoline_release(jitperf_trampoline_for("interpreted", NULL, 0));
        jitperf_set_enabled(enabled % 2);
    }
    syscall(SYS_exit, 0);
}

int main(int argc, char **argv) {
    jitperf_settings settings = jitperf_default_settings();
    settings.flags = getenv("BY_FLAG") ? JITPERF_DORMANT : 0;
    assert(jitperf_configure(&settings) == 0);
    plug_in = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;

    outer = new_code(), inner = new_code();
    EMIT(&outer, "\x55"), step(&outer, JITPERF_STEP_PUSH, JITPERF_X86_64_RBP, 0); /* push rbp */
    EMIT(&outer, "\x31\xed\xff\xd6");                                             /* xor ebp, ebp; call rsi */
    EMIT(&outer, "\x5d"), step(&outer, JITPERF_STEP_POP, JITPERF_X86_64_RBP, 0);  /* pop rbp */
    EMIT(&outer, "\xc3");
    emit_loop(&inner);
    EMIT(&inner, "\xc3");
    announce_all();

    for (char command;;) {
        while (getenv("BUSY") && poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) == 0)
            getenv("RARELY") ? (void)0 : safepoint(), run(&outer, inner.start, NULL, 1);
        if (read(0, &command, 1) != 1 || command == 'q')
            return 0;
        if (command != 'F')
            safepoint();
        if (command == 'c')
            announce(&inner, "late");
        if (command == '0' || command == '1')
            jitperf_set_enabled(command - '0');
        if (command == 'd')
            closefrom(3);
        if (command == 's')
            without_system_calls();
        if ((command == 'f' || command == 'F') && fork() != 0)
            wait(NULL);
        safepoint();
        dprintf(1, "%d %d\n", getpid(), jitperf_enabled());
    }
}
