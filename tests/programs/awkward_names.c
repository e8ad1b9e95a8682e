/* A subject for reports. The main thread runs a chain of JIT functions with awkward names, and `dispatch`
 * between each two, as in an interpreter. A second thread and a child process run native code. */
#define _GNU_SOURCE
#include <jitperf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *const names[] = {
    "outermost",
    "semi;colon",
    "</text><script>window.injected=1</script>",
    "]]>&amp;\"'\\",
    "new\nline 7",
    "\x1b[2Jescape\a",
    "Vec<u8>::caf\xc3\xa9 \xef\xbf\xbf \xff",
    "innermost",
};
enum { COUNT = sizeof names / sizeof *names };

/* push rax; call rsi; pop rcx; ret */
static const unsigned char forward[] = {0x50, 0xff, 0xd6, 0x59, 0xc3};
static unsigned char *code;
static volatile int sink;

__attribute__((noinline)) static void spin(int milliseconds) {
    struct timespec used;
    do {
        for (int i = 0; i < 1000000; i++) sink += i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds);
}

__attribute__((noinline)) static void dispatch(long depth) {
    if (depth == COUNT)
        spin(200);
    else
        ((void (*)(long, void (*)(long)))(code + depth * sizeof forward))(depth + 1, dispatch);
    sink++;
}

__attribute__((noinline)) static void *in_thread(void *unused) {
    prctl(PR_SET_NAME, "worker");
    spin(100);
    return unused;
}

__attribute__((noinline)) static void in_child(void) {
    prctl(PR_SET_NAME, "<child>&\x1b");
    spin(100);
    _exit(0);
}

int main(void) {
    pid_t child = fork();
    if (child == 0) in_child();
    printf("%d\n", child);

    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < COUNT; i++) {
        jitperf_function function = {
            .struct_size = sizeof function,
            .name = names[i],
            .code = memcpy(code + i * sizeof forward, forward, sizeof forward),
            .code_size = sizeof forward,
        };
        if (!jitperf_enabled() || jitperf_log(&function) != 0) return 1;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    dispatch(0);
    pthread_join(thread, NULL);
    return waitpid(child, NULL, 0) != child;
}
