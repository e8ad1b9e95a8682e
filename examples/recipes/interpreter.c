/* An interpreter whose guest functions show in profiles, on any CPU.
 *
 * Each guest function gets a trampoline, and each call of it goes through that. It needs no generated code of
 * your own. The agent is dormant, so the trampolines make frames only while a profiler wants them.
 */
#include <jitperf.h>
#include <time.h>

struct function {
    const char *name;
    uint32_t line;
    /* A letter calls that function, and a dot does some work. */
    const char *bytecode;
    jitperf_trampoline frame;
};

static struct function program[] = {
    {"toy::start", 1, "bb", NULL},
    {"toy::walk", 5, "ccc", NULL},
    {"toy::count", 9, "....", NULL},
};

static void name_functions(void) {
    for (struct function *f = program; f < program + sizeof program / sizeof *program; f++) {
        jitperf_trampoline old = f->frame;
        f->frame = jitperf_trampoline_for(f->name, "walk.toy", f->line);
        jitperf_trampoline_release(old);
    }
}

static void *evaluate(void *function, void *vm, void *unused) {
    for (const char *op = ((struct function *)function)->bytecode; *op; op++) {
        if (*op == '.') {
            for (int i = 0; i < 10000; i++)
                ++*(volatile long *)vm;
        } else {
            struct function *callee = &program[*op - 'a'];
            callee->frame(callee, vm, unused, evaluate);
        }
    }
    return NULL;
}

int main(void) {
    long vm = 0;
    jitperf_settings settings = jitperf_default_settings();
    settings.flags = JITPERF_DORMANT;
    jitperf_configure(&settings);
    name_functions();
    while (clock() < CLOCKS_PER_SEC / 5) {
        if (jitperf_wants_replay())
            name_functions();
        program->frame(program, &vm, NULL, evaluate);
    }
    return 0;
}
