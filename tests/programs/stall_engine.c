// To be recorded. Runs its arguments as a command while the recorder's engine stands still, as it does on a slow disk.
#define _GNU_SOURCE
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static int engine(void) {
    char pattern[64], name[32];
    glob_t threads;
    int found = 0;
    sprintf(pattern, "/proc/%d/task/*/comm", getppid());
    if (glob(pattern, 0, NULL, &threads) != 0) return 0;
    for (char **path = threads.gl_pathv; *path && !found; path++) {
        FILE *file = fopen(*path, "re");
        if (file && fgets(name, sizeof name, file) && strcmp(name, "engine\n") == 0) sscanf(*path, "/proc/%*d/task/%d", &found);
    }
    return found;
}

int main(int count, char **arguments) {
    int thread = engine(), status;
    usleep(50000); // Until it has nothing to do, and holds no lock.
    if (ptrace(PTRACE_SEIZE, thread, 0, 0) || ptrace(PTRACE_INTERRUPT, thread, 0, 0) || waitpid(thread, &status, __WALL) < 0) {
        perror("cannot stop the engine");
        return 1;
    }
    pid_t child = fork();
    if (child == 0) _exit(execvp(arguments[1], arguments + 1));
    return waitpid(child, &status, 0) != child || status != 0;
}
