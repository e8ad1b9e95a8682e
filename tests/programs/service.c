// A service with one worker. Each appends the signals that it gets to a file of its own, `service` or `worker`, as the
// number and the value of a sigqueue. Both end when the file `end` appears. With an argument it leaves its process group.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGCHLD);
    sigdelset(&all, SIGTSTP);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (count > 1) setpgid(0, 0);
    pid_t worker = fork();
    int log = open(worker ? "service" : "worker", O_WRONLY | O_CREAT | O_APPEND, 0600);
    siginfo_t info;
    for (int round = 0; round < 6000 && access("end", F_OK) != 0; round++) {
        if (sigtimedwait(&all, &info, &(struct timespec){.tv_nsec = 10000000}) < 0) continue;
        if (info.si_code == SI_QUEUE) dprintf(log, "%d=%d\n", info.si_signo, info.si_value.sival_int);
        else dprintf(log, "%d\n", info.si_signo);
    }
    if (worker) waitpid(worker, NULL, 0);
    return 9;
}
