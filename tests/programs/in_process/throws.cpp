// Throws through JIT code while that code comes and goes. The argument names the case.
#include <execinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "jit.h"

extern "C" const void *_Unwind_Find_FDE(void *address, void *bases);
extern "C" void __register_frame(void *table);

// The compiler neither saves nor restores these, so only the unwinder can.
register long in_rbx asm("rbx");
register long in_r12 asm("r12");

[[noreturn]] static void thrower() { throw 42; }

static void throw_through(unsigned char *code) {
    long callers_rbx = in_rbx, callers_r12 = in_r12;
    in_rbx = 0x1111, in_r12 = 0x2222;
    int caught = 0;
    try {
        ((compiled)code)(thrower);
    } catch (int value) {
        caught = value;
    }
    CHECK(caught == 42 && in_rbx == 0x1111 && in_r12 == 0x2222);
    in_rbx = callers_rbx, in_r12 = callers_r12;
}

static bool is_registered(unsigned char *code) {
    void *bases[3];
    return _Unwind_Find_FDE(code + CALL_OFFSET, bases);
}

// Enough for several of the entries that the agent makes for any unwinder.
enum { COUNT = 1500 };

static void in_order() {
    unsigned char *memory = code_memory(COUNT * STRIDE);
    std::vector<jitperf_id> ids;
    for (unsigned i = 0; i < COUNT; i++) {
        ids.push_back(compile("f", memory + i * STRIDE, i, 1));
        throw_through(memory + i * STRIDE);
    }
    for (unsigned i = 0; i < COUNT; i++)
        throw_through(memory + i * STRIDE);
    for (jitperf_id &id : ids)
        CHECK(jitperf_freed(&id) == 0);
    for (unsigned i = 0; i < COUNT; i++)
        CHECK(!is_registered(memory + i * STRIDE));
}

// Slots that are filled, overwritten, freed and moved at random. A function lies anywhere in its slot.
struct Churn {
    enum { SLOT = 40 };
    unsigned char *memory;
    size_t spacing;
    std::vector<jitperf_id> ids;
    std::mt19937 random;

    Churn(unsigned char *memory, size_t spacing, size_t count, unsigned seed)
        : memory(memory), spacing(spacing), ids(count), random(seed) {}

    unsigned char *place(size_t slot) { return memory + slot * spacing + random() % (SLOT - CODE_SIZE); }

    void fill() {
        for (size_t slot = 0; slot < ids.size(); slot++)
            ids[slot] = compile("f", place(slot), random(), 1);
    }

    void check(size_t slot) {
        if (ids[slot].size)
            throw_through((unsigned char *)ids[slot].address);
    }

    void step() {
        size_t slot = random() % ids.size(), other = random() % ids.size();
        unsigned choice = random() % 4;
        if (choice == 0) {
            CHECK(jitperf_freed(&ids[slot]) == 0);
        } else if (choice == 1 && ids[other].size) {
            unsigned char *target = place(slot);
            memmove(target, (void *)ids[other].address, CODE_SIZE);
            jitperf_id id = ids[other];
            CHECK(jitperf_moved(&id, (uintptr_t)target) == 0);
            ids[other] = {}, ids[slot] = id;
        } else {
            ids[slot] = compile("f", place(slot), random(), 1);
        }
        check(slot);
        check(other);
    }

    void run(int steps) {
        for (int i = 0; i < steps; i++)
            step();
        for (size_t slot = 0; slot < ids.size(); slot++)
            check(slot);
    }
};

static void reuse() {
    for (size_t spacing : {40, 1000, 9000}) {
        Churn from_empty(code_memory(COUNT * spacing), spacing, COUNT, 1);
        from_empty.run(3000);
        Churn from_full(code_memory(COUNT * spacing), spacing, COUNT, 2);
        from_full.fill();
        from_full.run(1000);
    }
}

// The threads' slots alternate, so each changes the entries through which the others are throwing.
static void threads() {
    enum { THREADS = 4 };
    unsigned char *memory = code_memory(COUNT * Churn::SLOT * THREADS);
    std::vector<std::thread> running;
    for (unsigned i = 0; i < THREADS; i++)
        running.emplace_back([=] {
            Churn churn(memory + i * Churn::SLOT, Churn::SLOT * THREADS, COUNT, i);
            churn.fill();
            churn.run(4000);
        });
    for (std::thread &thread : running)
        thread.join();
}

// One thread logs its functions again and again, as at a replay, while another throws through them.
static void replay() {
    unsigned char *memory = code_memory(STRIDE);
    compile("f", memory, 0, 1);
    std::atomic<bool> done(false);
    std::thread replaying([&] {
        while (!done)
            announce("f", memory, 0, 1);
    });
    for (int i = 0; i < 5000; i++)
        throw_through(memory);
    done = true;
    replaying.join();
}

// Another thread is logging at each fork. The child throws through inherited code, and then replaces that code.
static void forks() {
    Churn inherited(code_memory(200 * Churn::SLOT), Churn::SLOT, 200, 1);
    inherited.fill();
    std::atomic<bool> done(false);
    std::thread logging([&] {
        unsigned char *memory = code_memory(COUNT * STRIDE);
        for (unsigned i = 0; !done; i++)
            compile("f", memory + i % COUNT * STRIDE, i, 1);
    });
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            inherited.run(100);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    done = true;
    logging.join();
    inherited.run(0);
}

static int depth;
__attribute__((noinline)) static void measure_depth() {
    void *addresses[64];
    depth = backtrace(addresses, 64);
}

static void walk() {
    unsigned char *code = code_memory(STRIDE);
    compile("f", code, 0, 1);
    measure_depth();
    int without_jit = depth;
    ((compiled)code)(measure_depth);
    CHECK(depth == without_jit + 1);
}

static void once() {
    unsigned char *code = code_memory(STRIDE);
    compile("once", code, 0, 1);
    throw_through(code);
}

// Another JIT registers a table, at which the preload library reads the list that the agent keeps for debuggers.
static void beside() {
    unsigned char *code = code_memory(2 * STRIDE);
    jitperf_function ours = jitperf_describe("ours", code, STRIDE);
    CHECK(jitperf_log(&ours) == 0);
    static struct {
        unsigned char cie[16] = {12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16};
        uint32_t length = 20, distance_to_cie = 20;
        uint64_t start, size = STRIDE, end = 0;
    } table;
    table.start = (uintptr_t)code + STRIDE;
    __register_frame(&table);
}

static void configured() {
    jitperf_settings settings = jitperf_default_settings();
    settings.flags = JITPERF_UNWINDER | JITPERF_DORMANT;
    CHECK(jitperf_configure(&settings) == 0);
    once();
    CHECK(!jitperf_wants_replay() && jitperf_path(nullptr, 0) == 0);
}

int main(int count, char **arguments) {
    const struct {
        std::string name;
        void (*run)();
    } cases[] = {{"in_order", in_order}, {"reuse", reuse}, {"threads", threads}, {"replay", replay},
                 {"forks", forks},       {"walk", walk},   {"once", once},       {"configured", configured},
                 {"beside", beside}};
    for (const auto &each : cases)
        if (count == 2 && each.name == arguments[1]) {
            each.run();
            printf("%s\n", arguments[1]);
        }
}
