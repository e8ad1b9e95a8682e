// Works in two threads under a seccomp filter that kills it for handling a signal, or for any call about timers.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KILL_FOR(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

__attribute__((noinline)) void *work(void *unused) {
    while (clock() < CLOCKS_PER_SEC * 3 / 4)
        for (volatile int i = 0; i < 200000; i++) {}
    return unused;
}

int main(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        KILL_FOR(SYS_rt_sigreturn), KILL_FOR(SYS_timer_create), KILL_FOR(SYS_timer_delete),
        KILL_FOR(SYS_sigaltstack),  KILL_FOR(SYS_process_vm_readv),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    pthread_t earlier, later;
    pthread_create(&earlier, NULL, work, NULL);
    usleep(10000);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return 1;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0) return 1;
    pthread_create(&later, NULL, work, NULL);
    pthread_join(earlier, NULL);
    pthread_join(later, NULL);
    puts("done");
}
