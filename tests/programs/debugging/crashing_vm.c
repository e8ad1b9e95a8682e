/* main > run > "outer" > "helper" > "leaf", of which "helper" is inlined, and "leaf" does what the argument says:
 *
 *   crash      writes to the address 8
 *   handled    the same, and a handler on a stack of its own then aborts
 *   null       calls the address 0
 *   overflow   calls a function that never stops calling itself
 *   hang       waits for a line on its standard input, which it copies to its standard output
 *   spin       loops
 *   child      writes to the address 8, in a forked child that has moved "leaf" and wiped its old place
 *   reuse      stops itself in a debugger, and then puts "later" where "leaf" was
 * A second argument is a number of further functions to log. Three more threads wait meanwhile.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <jitperf.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Neither function keeps a frame pointer. */
/* push rbx; sub rsp, 16; call rdi; add rsp, 16; pop rbx; ret */
static const char OUTER[] = "\x53\x48\x83\xec\x10\xff\xd7\x48\x83\xc4\x10\x5b\xc3";
/* push rbp; xor ebp, ebp; mov [rsi], eax; call rdx; pop rbp; ret */
static const char LEAF[] = "\x55\x31\xed\x89\x06\xff\xd2\x5d\xc3";

static char *next_code;
static pthread_barrier_t started;
static int is_hanging;

static void *compile(jitperf_function function, const char *code, size_t size) {
    function.struct_size = sizeof function;
    function.code = memcpy(next_code, code, size);
    function.code_size = size;
    jitperf_log(&function);
    next_code += size;
    return next_code - size;
}

static void *idle(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&started);
    for (;;) pause();
    return NULL;
}

/* A stop would make this wait fail, or start its timeout afresh. */
static void *poller(void *name) {
    pthread_setname_np(pthread_self(), name);
    int set = epoll_create1(0);
    pthread_barrier_wait(&started);
    do epoll_wait(set, &(struct epoll_event){0}, 1, 3600000); while (!is_hanging);
    _exit(3);
}

static void hang(void) {
    char line[16];
    ssize_t size = read(0, line, sizeof line);
    assert(size > 0 && write(1, line, size) == size);
}

static void spin(void) { for (volatile int round = 0;; round++) {} }
static void trap(void) { raise(SIGSTOP); }
static void on_fault(int signal) { abort(); }

static void overflow(void) {
    volatile char room[2000];
    room[0] = 1;
    if (room[0]) overflow();
    room[1] = 1;
}

static void run(void *outer, void *leaf, void *target, void (*callback)(void)) {
    ((void (*)(void *, void *, void (*)(void)))outer)(leaf, target, callback);
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    is_hanging = !strcmp(mode, "hang");
    long further = argc > 2 ? atol(argv[2]) : 0;
    next_code = mmap(NULL, 4096 + further * sizeof LEAF, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    jitperf_inline inlines[] = {{"helper", NULL, 12, 0, 0, 20}};
    jitperf_position in_outer[] = {{0, 10, 0, 0, NULL}, {5, 21, 0, 1, "lib.toy"}, {7, 13, 0, 0, NULL}};
    void *outer = compile((jitperf_function){.name = "outer", .file = "main.toy", .first_line = 10, .inlines = inlines,
        .inline_count = 1, .positions = in_outer, .position_count = 3}, OUTER, sizeof OUTER - 1);
    jitperf_position in_leaf[] = {{0, 30, 0, 0, NULL}, {3, 31, 0, 0, NULL}, {5, 32, 0, 0, NULL}, {7, 33, 0, 0, NULL}};
    jitperf_id id;
    jitperf_function described = {.id = &id, .name = "leaf", .file = "main.toy", .first_line = 30, .positions = in_leaf, .position_count = 4};
    void *leaf = compile(described, LEAF, sizeof LEAF - 1);
    for (long number = 0; number < further; number++) {
        char name[32];
        sprintf(name, "further_%ld", number);
        described.name = name;
        described.file = "further.toy";
        compile(described, LEAF, sizeof LEAF - 1);
    }

    pthread_t thread;
    pthread_barrier_init(&started, NULL, 4);
    pthread_create(&thread, NULL, idle, "idle-1");
    pthread_create(&thread, NULL, idle, "idle-2");
    pthread_create(&thread, NULL, poller, "poller");
    pthread_barrier_wait(&started);

    int word;
    if (!strcmp(mode, "handled")) {
        sigaltstack(&(stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, NULL);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    }
    if (!strcmp(mode, "child")) {
        /* The pauses let a recorder hear of both processes while they are there. */
        if (usleep(500000), fork() != 0) return wait(NULL), 0;
        usleep(500000);
        jitperf_moved(&id, (uintptr_t)memcpy(next_code, leaf, sizeof LEAF));
        memset(leaf, 0xcc, sizeof LEAF - 1);
        leaf = next_code;
        mode = "crash";
    }
    void *target = !strcmp(mode, "crash") || !strcmp(mode, "handled") ? (void *)8 : &word;
    void (*callback)(void) = !strcmp(mode, "overflow") ? overflow : is_hanging ? hang
        : !strcmp(mode, "spin") ? spin : !strcmp(mode, "reuse") ? trap : NULL;
    run(outer, leaf, target, callback);

    if (!strcmp(mode, "reuse")) {
        next_code = leaf;
        static const char LATER[] = "\x51\x90\x90\x90\xff\xd2\x90\x59\xc3"; /* push rcx; call rdx; pop rcx; ret */
        run(outer, compile((jitperf_function){.name = "later"}, LATER, sizeof LATER - 1), target, trap);
    }
    return 0;
}
