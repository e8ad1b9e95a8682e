/* A VM like clox, with its frames in an array and an index for each position. Its argument spoils the declaration. */
#include <jitperf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct function {
    const char *name;
    const uint16_t *code;
};

struct frame {
    const struct function *volatile function;
    volatile uint32_t index;
    struct frame *volatile itself;
};

struct vm {
    volatile long work;
    struct frame frames[8];
    volatile int count;
};

enum { RETURN = 100, WORK };
static const uint16_t outer[] = {WORK, 1, RETURN}, middle[] = {2, 2, RETURN}, inner[] = {WORK, RETURN, RETURN};
static const struct function program[] = {{"outer", outer}, {"middle", middle}, {"inner", inner}};

static void push(struct vm *vm, const struct function *function) {
    struct frame *frame = &vm->frames[vm->count];
    frame->function = function, frame->index = 0, frame->itself = frame;
    vm->count++;
}

__attribute__((noipa)) static void execute(struct vm *vm) {
    for (push(vm, program); vm->count > 0;) {
        struct frame *frame = &vm->frames[vm->count - 1];
        uint16_t instruction = frame->function->code[frame->index++];
        if (instruction == WORK)
            for (int i = 0; i < 100000; i++)
                vm->work++;
        else if (instruction == RETURN)
            vm->count--;
        else
            push(vm, &program[instruction]);
    }
}

static void *run(void *milliseconds) {
    struct vm *vm = calloc(1, sizeof *vm);
    jitperf_set_root(vm);
    for (struct timespec now = {0, 0}; now.tv_sec * 1000 + now.tv_nsec / 1000000 < (long)milliseconds;) {
        execute(vm);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
    return NULL;
}

/* More threads than a block of roots has room for, and then a child. */
static void run_everywhere(void) {
    pthread_t threads[60];
    for (int index = 0; index < 60; index++)
        pthread_create(&threads[index], NULL, run, (void *)15L);
    for (int index = 0; index < 60; index++)
        pthread_join(threads[index], NULL);
    run((void *)100L);
    if (fork() == 0)
        run((void *)200L), _exit(0);
    wait(NULL);
}

int main(int count, char **arguments) {
    const char *fault = count > 1 ? arguments[1] : "";
    jitperf_route function = jitperf_field(offsetof(struct frame, function));
    jitperf_declaration frames = jitperf_declaration_for((uintptr_t)execute);
    frames.first = jitperf_plus(jitperf_itself(), offsetof(struct vm, frames));
    frames.count = jitperf_sized(jitperf_field(offsetof(struct vm, count)), sizeof(int));
    frames.stride = sizeof(struct frame);
    frames.bytecode = jitperf_then(function, offsetof(struct function, code));
    frames.position = jitperf_sized(jitperf_field(offsetof(struct frame, index)), 4);
    frames.position_scale = sizeof(uint16_t);
    frames.position_is_next = 1;

    if (!strcmp(fault, "stride"))
        frames.stride = 8;
    if (!strcmp(fault, "count"))
        frames.count = jitperf_field(offsetof(struct vm, work));
    if (!strcmp(fault, "bytecode"))
        frames.bytecode = jitperf_then(function, offsetof(struct function, name));
    if (!strcmp(fault, "wild"))
        frames.coroutine = jitperf_then(jitperf_field(0), 0x7000000);
    if (!strcmp(fault, "cycle")) {
        frames.top = frames.first, frames.previous = jitperf_field(offsetof(struct frame, itself));
        memset(&frames.first, 0, sizeof frames.first), memset(&frames.count, 0, sizeof frames.count), frames.stride = 0;
    }
    if (!strcmp(fault, "loop"))
        frames.dispatch_loop = (uintptr_t)run_everywhere;
    if (!strcmp(fault, "native"))
        frames.is_native = jitperf_equals(jitperf_field(offsetof(struct vm, work)), 0), frames.is_native.mask = 0;
    if (!strcmp(fault, "scale"))
        frames.position_scale = 0;
    if (!strcmp(fault, "refused")) {
        frames.stride = 0;
        int result = jitperf_declare_frames(&frames);
        printf("%d %s\n", result, jitperf_error_message());
        frames.stride = 8;
        printf("%d", jitperf_declare_frames(&frames));
        printf(" %d", jitperf_declare_frames(&frames));
        frames.stride = 16;
        result = jitperf_declare_frames(&frames);
        printf(" %d %s\n", result, jitperf_error_message());
        return 0;
    }
    jitperf_declare_frames(&frames);

    for (uint32_t index = 0; index < 3; index++) {
        uint32_t line = 10 * (index + 1);
        jitperf_line lines[] = {{0, line + 1, 0, "a.toy"}, {2, line + 2, 0, "a.toy"}, {4, line + 3, 0, "a.toy"}};
        jitperf_function f = jitperf_describe(program[index].name, program[index].code, 6);
        f.flags = JITPERF_BYTECODE, f.lines = lines, f.line_count = 3;
        jitperf_log(&f);
    }
    if (!strcmp(fault, "everywhere"))
        run_everywhere();
    else
        run((void *)400L);
    return 0;
}
