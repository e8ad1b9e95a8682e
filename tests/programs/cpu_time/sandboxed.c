// Works in two threads under a seccomp filter that kills it for handling a signal, or for any call about timers.
// With an argument, that many children each enter the sandbox while their other threads start, work or end.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KILL_FOR(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

__attribute__((noinline)) void *work(void *unused) {
    while (clock() < CLOCKS_PER_SEC * 3 / 4)
        for (volatile int i = 0; i < 200000; i++) {}
    return unused;
}

static void enter_sandbox(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        KILL_FOR(SYS_rt_sigreturn), KILL_FOR(SYS_timer_create), KILL_FOR(SYS_timer_delete),
        KILL_FOR(SYS_sigaltstack),  KILL_FOR(SYS_process_vm_readv),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) exit(1);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0) exit(1);
}

// The sample of a deep stack takes long.
static void *work_on_a_deep_stack(void *unused) {
    volatile char room[900 << 10];
    for (size_t at = 0;; at = (at + 512) % sizeof room) room[at] = 1;
    return unused;
}

static void *do_nothing(void *unused) { return unused; }

static void race_for_the_sandbox(int round) {
    pthread_t thread;
    pthread_create(&thread, NULL, work_on_a_deep_stack, NULL);
    usleep(2000 + round * 37 % 4000);
    pthread_create(&thread, NULL, do_nothing, NULL);
    enter_sandbox();
    pthread_join(thread, NULL);
    usleep(500);
    _exit(0);
}

static int count_killed_children(int children) {
    int killed = 0, status;
    for (int round = 0; round < children; round++) {
        if (fork() == 0) race_for_the_sandbox(round);
        wait(&status);
        killed += status != 0;
    }
    return killed;
}

int main(int count, char **arguments) {
    if (count > 1) {
        printf("killed: %d\n", count_killed_children(atoi(arguments[1])));
        return 0;
    }
    pthread_t earlier, later;
    pthread_create(&earlier, NULL, work, NULL);
    usleep(10000);
    enter_sandbox();
    pthread_create(&later, NULL, work, NULL);
    pthread_join(earlier, NULL);
    pthread_join(later, NULL);
    puts("done");
}
