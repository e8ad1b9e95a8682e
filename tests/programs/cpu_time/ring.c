// Waits for an io_uring as often as the argument says, and counts the waits that fail with EINTR.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/io_uring.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **words) {
    struct io_uring_params parameters = {0};
    int ring = syscall(SYS_io_uring_setup, 4, &parameters);
    if (ring < 0) return perror("io_uring_setup"), 1;
    long interrupted = 0;
    for (long wait = atol(words[1]); wait > 0; wait--) {
        struct __kernel_timespec timeout = {0, 100};
        struct io_uring_getevents_arg argument = {.ts = (unsigned long)&timeout};
        unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
        if (syscall(SYS_io_uring_enter, ring, 0, 1, flags, &argument, sizeof argument) == 0) abort();
        if (errno == EINTR) interrupted++;
        else if (errno != ETIME) abort();
    }
    printf("interrupted: %ld\n", interrupted);
}
