// Unwinds through trampolines in every way, and prints what happened. With a profiler and without, that is the same.
#include <jitperf.h>

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unwind.h>

#include <cstdio>
#include <cstring>

static jitperf_trampoline frame;

struct Guard {
    const char *text;
    ~Guard() { puts(text); }
};

static void *throws(void *, void *, void *) { throw 7; }
static void *exits(void *, void *, void *) { pthread_exit(nullptr); }
static void *returns(void *value, void *, void *) { return value; }
extern "C" void *crashes(void *, void *, void *) { __builtin_trap(); }
static void *nests(void *, void *, void *) {
    Guard guard{"left the inner frame"};
    return frame(nullptr, nullptr, nullptr, throws);
}

static _Unwind_Reason_Code note_address(_Unwind_Context *context, void *last) {
    if (_Unwind_GetIP(context))
        *static_cast<uintptr_t *>(last) = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

static uintptr_t outermost_address() {
    uintptr_t last = 0;
    _Unwind_Backtrace(note_address, &last);
    return last;
}

static uintptr_t root;
static volatile long walks, short_walks;

static void walk(int) {
    walks = walks + 1;
    short_walks = short_walks + (outermost_address() != root);
}

// The trap flag raises SIGTRAP after each instruction.
__attribute__((noinline)) static void set_trap_flag(long flag) {
    asm volatile("pushf; .cfi_adjust_cfa_offset 8; andq $~0x100, (%%rsp); orq %0, (%%rsp); popf; .cfi_adjust_cfa_offset -8"
                 :
                 : "r"(flag << 8)
                 : "cc", "memory");
}

static void catch_with_registers_intact(long seed) {
    long a = seed * 3, b = seed * 5, c = seed * 7, d = seed * 11, e = seed * 13, f = seed * 17;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    try {
        frame(nullptr, nullptr, nullptr, nests);
    } catch (int value) {
        printf("caught %d with %ld\n", value, a + b + c + d + e + f);
    }
}

// libgcc 12 deadlocks here as soon as anything has been given to __register_frame.
static void walk_while_throwing() {
    signal(SIGALRM, [](int) { walks = walks + (outermost_address() != 0); });
    itimerval often = {{0, 100}, {0, 100}}, never = {};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (walks = 0; walks < 3000;) {
        try {
            frame(nullptr, nullptr, nullptr, throws);
        } catch (int) {
        }
    }
    setitimer(ITIMER_REAL, &never, nullptr);
    puts("walked while throwing");
}

int main(int argc, char **argv) {
    frame = jitperf_trampoline_for("guest", "guest.lua", 1);
    fprintf(stderr, "%s\n", jitperf_enabled() ? "awake" : "asleep");
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "crash"))
        return frame(nullptr, nullptr, nullptr, crashes) != nullptr;

    catch_with_registers_intact(argc > 0);
    if (!strcmp(mode, "throw"))
        return 0;

    pthread_t thread;
    auto start = [](void *) {
        Guard guard{"left the thread"};
        return frame(nullptr, nullptr, nullptr, exits);
    };
    pthread_create(&thread, nullptr, start, nullptr);
    pthread_join(thread, nullptr);

    root = outermost_address();
    signal(SIGTRAP, walk);
    set_trap_flag(1);
    frame(nullptr, nullptr, nullptr, returns);
    set_trap_flag(0);
    printf("%s walks, %ld of them short\n", walks > 8 ? "many" : "few", short_walks);

    walk_while_throwing();
}
