// Runs generated code whose line in the perf map stays in a buffer. It then puts the map's path in `ran`, and waits.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    static const char count_down[] = "\x48\xff\xcf\x75\xfb\xc3";
    char path[64], *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, count_down, sizeof count_down);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    fprintf(fopen(path, "w"), "%lx 6 count_down\n", (long)code);
    ((void (*)(long))code)(200000000);
    FILE *note = fopen("ran", "w");
    fputs(path, note);
    fclose(note);
    sleep(60);
}
