/* jitperf.h: tells Linux profilers about a JIT's code. C99 and C++; MIT OR Apache-2.0.
 *
 *     if (jitperf_enabled()) {
 *         jitperf_function f = jitperf_describe("fib", code, size);
 *         f.unwind_kind = JITPERF_UNWIND_FRAME_POINTER;
 *         jitperf_log(&f);
 *     }
 *
 * By default this header needs no library, and its functions do nothing unless libjitperf_preload.so is
 * preloaded. (Before glibc 2.34, link with -ldl.) With -DJITPERF_LINK they are those of libjitperf.
 * On any system but Linux they do nothing, and need no library.
 *
 * Structs lead with their size, zero means the default, and no pointer is kept after a call. Any thread may
 * call any function. No call changes errno or is a cancellation point.
 */
#ifndef JITPERF_H
#define JITPERF_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__linux__) && !defined(JITPERF_LINK)
#include <dlfcn.h>
#include <errno.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* jitperf_function.unwind_kind: how to get from the function to its caller. */
enum {
    JITPERF_UNWIND_NONE = 0,          /* Not known: stacks may end here. */
    JITPERF_UNWIND_EH_FRAME = 1,      /* A compiler's table, in eh_frame. */
    JITPERF_UNWIND_FRAME_POINTER = 2, /* The usual frame-pointer prologue and epilogues. */
    JITPERF_UNWIND_LEAF = 3,          /* Neither the stack pointer nor the return address moves. */
    JITPERF_UNWIND_STEPS = 4          /* What the prologue and the epilogues do, in steps. */
};

/* jitperf_function.flags */
enum {
    /* The kernel copies code and eh_frame, so unreadable memory gives -EFAULT. Costs a system call each. */
    JITPERF_CHECKED_COPY = 1,
    /* The code is an interpreter's bytecode, for the frames of a jitperf_declaration. Lines go by offsets in bytes. */
    JITPERF_BYTECODE = 2
};

/* jitperf_step.kind */
enum {
    JITPERF_STEP_PUSH = 1,              /* push reg. On aarch64, str reg, [sp, #-16]! */
    JITPERF_STEP_POP = 2,               /* pop reg. Popping the frame pointer also stands for leave. */
    JITPERF_STEP_ALLOC = 3,             /* sp -= bytes */
    JITPERF_STEP_FREE = 4,              /* sp += bytes */
    JITPERF_STEP_SAVE = 5,              /* reg is stored at sp + bytes. */
    JITPERF_STEP_RESTORE = 6,           /* reg has its caller's value again. */
    JITPERF_STEP_SET_FRAME_POINTER = 7, /* fp = sp + bytes. From here sp may move with no step. */
    JITPERF_STEP_RESET_STACK = 8,       /* sp = fp - bytes */
    JITPERF_STEP_REMEMBER = 9,          /* Notes the frame, before an epilogue that has code after it. */
    JITPERF_STEP_RECALL = 10,           /* The frame is again as it was last remembered. */
    JITPERF_STEP_TOGGLE_SIGNING = 11,   /* aarch64's paciasp and autiasp. */
    JITPERF_STEP_OUTERMOST = 12,        /* From here there is no caller, as at the root of a fiber. */
    JITPERF_STEP_SET_FRAME_BASE = 13,   /* reg = sp + bytes, and reg serves as fp would. */
    JITPERF_STEP_SWITCH_STACK = 14,     /* sp moves to another stack. reg has its old value, or is fp or the base. */
    JITPERF_STEP_SWITCH_STACK_STORED = 15, /* The same, with its old value in memory at reg + (int32_t)bytes. */
    JITPERF_STEP_SWITCH_BACK = 16          /* sp has its old value again. */
};

/* jitperf_step.reg is a DWARF number. These are the registers that steps mostly name; aarch64's xN is N. */
enum {
    JITPERF_X86_64_RAX = 0,
    JITPERF_X86_64_RBX = 3,
    JITPERF_X86_64_RBP = 6,
    JITPERF_X86_64_RSP = 7,
    JITPERF_X86_64_R12 = 12,
    JITPERF_X86_64_R13 = 13,
    JITPERF_X86_64_R14 = 14,
    JITPERF_X86_64_R15 = 15,
    JITPERF_I686_EBX = 3,
    JITPERF_I686_ESP = 4,
    JITPERF_I686_EBP = 5,
    JITPERF_I686_ESI = 6,
    JITPERF_I686_EDI = 7,
    JITPERF_AARCH64_FP = 29,
    JITPERF_AARCH64_LR = 30,
    JITPERF_AARCH64_SP = 31
};

/* What one instruction does to the frame. Offsets may repeat, but not decrease. */
typedef struct jitperf_step {
    uint32_t offset; /* Of the instruction AFTER the one that takes the step. */
    uint16_t kind;
    uint16_t reg;
    uint32_t bytes;
} jitperf_step;

/* The source of the code from one offset up to the next row's. Rows that are out of order get sorted. */
typedef struct jitperf_line {
    uint32_t offset;
    uint32_t line;    /* From 1. */
    uint32_t column;  /* From 1, or 0. */
    const char *file; /* NULL: the function's file. */
} jitperf_line;

/* A call that the JIT has inlined. A function's inlines are numbered from 1, and 0 stands for itself. */
typedef struct jitperf_inline {
    const char *name;      /* Of the callee, as it has when it is logged by itself. */
    const char *call_file; /* NULL: the function's file. */
    uint32_t call_line;
    uint32_t call_column;
    uint32_t inside;     /* The earlier inline in whose callee the call stands, or 0. */
    uint32_t first_line; /* Of the callee, or 0. */
} jitperf_inline;

/* A jitperf_line that may be one of an inlined callee. */
typedef struct jitperf_position {
    uint32_t offset;
    uint32_t line;
    uint32_t column;
    uint32_t inside;  /* The inline whose callee has this line, or 0. */
    const char *file; /* NULL: the function's file. */
} jitperf_position;

/* A logged function and where it is. All zeros if it was not logged. */
typedef struct jitperf_id {
    uint64_t index;
    uint64_t address;
    uint64_t size;
} jitperf_id;

typedef struct jitperf_function {
    size_t struct_size; /* sizeof(jitperf_function) */
    const char *name;
    const void *code;
    size_t code_size;

    uint32_t unwind_kind;
    uint32_t flags;
    const void *eh_frame; /* Relocated, and where it lies in memory, as for __register_frame. */
    size_t eh_frame_size;
    uintptr_t eh_frame_address; /* If eh_frame is a copy: where the table was made to lie. */
    size_t fde_offset;          /* Of the function's FDE in the table, if known: saves a search. */
    const jitperf_step *steps;
    size_t step_count;

    const char *file;
    const jitperf_line *lines;
    size_t line_count;

    uintptr_t address; /* Where the code runs, if code is a copy or a second mapping. */
    size_t name_size;  /* The length of a name that does not end in a NUL. */
    jitperf_id *id;    /* If not NULL, gets what jitperf_moved and jitperf_freed need. */

    const jitperf_inline *inlines;
    size_t inline_count;
    const jitperf_position *positions; /* If there are any, they take the place of lines. */
    size_t position_count;
    size_t first_line; /* On which the function starts, or 0. It is logged only together with inlines. */
} jitperf_function;

/* jitperf_settings.backend */
enum { JITPERF_BACKEND_MMAP = 1, JITPERF_BACKEND_WRITEV = 2 };

/* jitperf_settings.flags */
enum {
    JITPERF_START_DISABLED = 1,
    JITPERF_NO_STOCK_PERF = 2,     /* Leave out the records that only perf inject --jit needs. */
    JITPERF_BACKGROUND_THREAD = 4, /* A thread takes the dump's page faults off the callers. */
    JITPERF_ARCH_TIMESTAMP = 8,    /* Times come from the CPU's counter. */
    JITPERF_QUIET = 16,            /* No warning on standard error when logging fails. */
    JITPERF_IGNORE_ENVIRONMENT = 32,
    JITPERF_DORMANT = 64,   /* Log only while a profiler wants it, as under JITPERF_ENABLED=auto. */
    JITPERF_UNWINDER = 128, /* Let exceptions and backtrace() pass through the code, even while dormant or off. */
    JITPERF_DEBUGGER = 256  /* Describe the code to gdb and LLDB, even while dormant or off. */
};

/* What is left zero comes from the environment, or else from the defaults. */
typedef struct jitperf_settings {
    size_t struct_size;    /* sizeof(jitperf_settings) */
    const char *directory; /* Where the private directory jitted-XXXXXX is made. */
    uint64_t max_size;     /* Of the dump, in bytes. */
    uint32_t mode;         /* The dump's permissions. */
    uint32_t backend;
    uint64_t flags;
} jitperf_settings;

/* A native frame that stands for an interpreted function. It calls evaluate(a, b, c), and gives its result.
 * Exceptions, longjmp and pthread_exit pass through it. */
typedef void *(*jitperf_evaluator)(void *a, void *b, void *c);
typedef void *(*jitperf_trampoline)(void *a, void *b, void *c, jitperf_evaluator evaluate);

/* Leads from the address of a struct to a value, through up to four fields. Make it with the functions below. */
typedef struct jitperf_route {
    int32_t offsets[4];
    int32_t addend;
    uint8_t loads;
    uint8_t size;
    uint16_t state;
} jitperf_route;

/* Holds for a frame if the value that the route leads to, cut to the mask, equals the given value. */
typedef struct jitperf_test {
    jitperf_route route;
    uint64_t mask;
    uint64_t value;
} jitperf_test;

/* Where an interpreter's chain of frames starts, and how it is linked. Linked frames need top, previous and position.
 * Frames in an array need first, stride, position, and one of top and count. The rest is optional. */
typedef struct jitperf_declaration {
    size_t struct_size;      /* sizeof(jitperf_declaration) */
    uintptr_t dispatch_loop; /* The function that runs bytecode. Interpreted frames take its place in a stack. */

    jitperf_route top;         /* From a coroutine to its innermost frame, or to NULL. */
    jitperf_route previous;    /* From a frame to its caller's, or to NULL. */
    jitperf_route position;    /* From a frame to the address of its instruction. Store that before each call. */
    uint32_t position_is_next; /* 1 if that is the next instruction, as after *pc++. */
    uint32_t position_scale;   /* If the position is an index and no address, the bytes of one step. */
    jitperf_route bytecode;    /* From a frame to its function's bytecode, for an index or a position that starts unset. */

    jitperf_test is_entry;  /* A call of the dispatch loop has begun with this frame. Without it, any may have. */
    jitperf_test is_native; /* The frame runs no bytecode, and is left out. */

    jitperf_route first; /* From a coroutine to the outermost frame of its array. */
    jitperf_route count; /* From a coroutine to the number of frames in its array. */
    int64_t stride;      /* The bytes from a frame of the array to its callee's. It may be negative. */

    jitperf_route coroutine; /* From the root to the running coroutine. Without it, the root is the only one. */
    jitperf_route resumer;   /* From a coroutine to the one that has resumed it, or to NULL. */
} jitperf_declaration;

/* A function that an address lies in, and the place in its source. */
typedef struct jitperf_frame {
    size_t struct_size;   /* Later releases may add fields. */
    size_t address_index; /* Which of the given addresses this is a frame of. */
    const char *name;
    const char *file;    /* "" if it is not known. */
    uint32_t line;       /* From 1, or 0. In all but the innermost frame it is that of the call. */
    uint32_t offset;     /* Of the address in the code of the compiled function. */
    uint32_t is_inlined; /* 1 if the function is inlined into that of the next frame. */
} jitperf_frame;

/* The frame and its strings are valid until this returns. It must not throw or jump out. */
typedef void (*jitperf_frame_visitor)(const jitperf_frame *frame, void *context);

/* The structs with their size set, and all else zero. C++ warns about an initialiser that leaves fields out. */
static inline jitperf_function jitperf_describe(const char *name, const void *code, size_t code_size) {
    jitperf_function function;
    memset(&function, 0, sizeof function);
    function.struct_size = sizeof function;
    function.name = name;
    function.code = code;
    function.code_size = code_size;
    return function;
}

static inline jitperf_settings jitperf_default_settings(void) {
    jitperf_settings settings;
    memset(&settings, 0, sizeof settings);
    settings.struct_size = sizeof settings;
    return settings;
}

static inline jitperf_declaration jitperf_declaration_for(uintptr_t dispatch_loop) {
    jitperf_declaration declaration;
    memset(&declaration, 0, sizeof declaration);
    declaration.struct_size = sizeof declaration;
    declaration.dispatch_loop = dispatch_loop;
    return declaration;
}

#ifdef __cplusplus
#define JITPERF_NARROW_(type, value) static_cast<type>(value)
#else
#define JITPERF_NARROW_(type, value) ((type)(value))
#endif

/* The route that leads to the struct's own address. */
static inline jitperf_route jitperf_itself(void) {
    jitperf_route route;
    memset(&route, 0, sizeof route);
    route.state = 1;
    return route;
}

/* Adds a number of bytes, as for an array or a struct that lies within another. */
static inline jitperf_route jitperf_plus(jitperf_route route, int64_t bytes) {
    if (bytes > 0x7fffffffLL - route.addend || bytes < -0x7fffffffLL - route.addend)
        route.state = 2; /* jitperf_declare_frames refuses it. */
    else
        route.addend = JITPERF_NARROW_(int32_t, route.addend + bytes);
    return route;
}

/* Goes on to a field of the struct that the route has led to. */
static inline jitperf_route jitperf_then(jitperf_route route, size_t offset) {
    route = jitperf_plus(route, JITPERF_NARROW_(ptrdiff_t, offset));
    if (route.loads < 4)
        route.offsets[route.loads] = route.addend;
    if (route.loads <= 4)
        route.loads++;
    route.addend = 0;
    return route;
}

/* Leads to the pointer at this offset. x->a->b is jitperf_then(jitperf_field(offsetof(X, a)), offsetof(A, b)). */
static inline jitperf_route jitperf_field(size_t offset) {
    return jitperf_then(jitperf_itself(), offset);
}

/* Says that the last field is an unsigned number of 1, 2, 4 or 8 bytes, and no pointer. */
static inline jitperf_route jitperf_sized(jitperf_route route, uint8_t bytes) {
    route.size = bytes;
    return route;
}

static inline jitperf_test jitperf_masked(jitperf_route route, uint64_t mask, uint64_t value) {
    jitperf_test test;
    test.route = route;
    test.mask = mask;
    test.value = value;
    return test;
}

static inline jitperf_test jitperf_equals(jitperf_route route, uint64_t value) {
    return jitperf_masked(route, 0xffffffffffffffffULL, value);
}

static inline jitperf_test jitperf_has_bits(jitperf_route route, uint64_t bits) {
    return jitperf_masked(route, bits, bits);
}

#undef JITPERF_NARROW_

#if defined(__linux__) && defined(JITPERF_LINK)
#define JITPERF_API extern
#else
#define JITPERF_API static inline
#endif

/* A result below zero is a negative errno:
 *
 *     -EINVAL     a null pointer, an impossible size, malformed lines, inlines or unwind info, or a faulty declaration
 *     -EFAULT     a checked copy met unreadable memory
 *     -E2BIG      this library is too old to know a field that is set, or the function
 *     -EDEADLK    called from a signal handler that interrupted another call, or from a child of vfork
 *     -EALREADY   jitperf_configure came too late
 *     -ECANCELED  an earlier failure has stopped logging
 *
 * Any other comes from the system, such as -ENOSPC. Then jitperf_failure says whether logging has stopped.
 */

/* 1 if functions are being logged, else 0. Ask before doing work that only logging needs.
 * With JITPERF_UNWINDER or JITPERF_DEBUGGER it is always 1. */
JITPERF_API int jitperf_enabled(void);

/* Logs a function, whose code is final and has not yet run. While logging is off, writes nothing and gives 0.
 * A fault in its lines, inlines or unwind info is an error, but it is logged all the same, with what is sound. */
JITPERF_API int jitperf_log(const jitperf_function *function);

/* Logs that a function's code now runs at new_address, and brings *id up to date. */
JITPERF_API int jitperf_moved(jitperf_id *id, uintptr_t new_address);

/* Logs that a function is gone, and zeroes *id. Call it before the code's memory is used again. */
JITPERF_API int jitperf_freed(jitperf_id *id);

/* 1 once each time that logging has begun after a gap, as when a profiler has woken a dormant agent. The VM should
 * then log all the code that it has. While logging is off or dormant, this costs a load and a branch. */
JITPERF_API int jitperf_wants_replay(void);

/* The trampoline for an interpreted function that starts at this line. file may be NULL. The result can always be
 * called. While logging is off or after an error it makes no frame, so ask again at jitperf_wants_replay. */
JITPERF_API jitperf_trampoline jitperf_trampoline_for(const char *name, const char *file, uint32_t line);

/* Gives a trampoline back when its function is gone, so that it can get another name. */
JITPERF_API void jitperf_trampoline_release(jitperf_trampoline trampoline);

/* Tells profilers where the interpreter's frames are. Call it once, at start-up. It holds even while logging is off or
 * dormant. A process can have only one declaration. Log each function's bytecode with JITPERF_BYTECODE. */
JITPERF_API int jitperf_declare_frames(const jitperf_declaration *declaration);

/* Gives the struct from which the declaration's routes start in this thread. Unlike all other pointers, this one is
 * kept: pass NULL before the struct is freed, unless the thread ends first. */
JITPERF_API void jitperf_set_root(const void *root);

/* Gives the settings. Optional; it must come before every other call. */
JITPERF_API int jitperf_configure(const jitperf_settings *settings);

/* Makes the dump now and not at the first function, so that a failure shows at start-up, or before a sandbox
 * closes. It does so even while logging is switched off, but not while the agent is dormant. */
JITPERF_API int jitperf_open(void);

/* Makes this file the dump, for a host that may not open files. The file is empty, open for reading and writing,
 * and named jit-PID.dump. The agent keeps a copy of the descriptor. A forked child must hand over its own. */
JITPERF_API int jitperf_open_descriptor(int fd);

/* Switches logging on or off. A dormant agent cannot be woken while it is off. After a failure it stays off. */
JITPERF_API void jitperf_set_enabled(int enabled);

/* The failure that stopped logging, or 0. It also becomes this thread's message. */
JITPERF_API int jitperf_failure(void);

/* Why this thread's last failed call failed, or "". Valid until the thread's next call. */
JITPERF_API const char *jitperf_error_message(void);

/* Copies the dump's path as snprintf would, and gives its length: 0 while there is no dump. */
JITPERF_API size_t jitperf_path(char *buffer, size_t size);

/* Calls visit with the name and line of each address that lies in a logged function, in the order of the addresses.
 * An address in inlined code has several frames, the innermost first. For a return address, pass one less.
 * Gives the number of frames, or -ENOENT if there is no dump, as while the agent is dormant. It sets no message.
 *
 * Safe in a signal handler, even one that has interrupted another call. With the header alone, the same source
 * file must have called one of these functions before. It reads the whole dump, so pass a stack's addresses at once. */
JITPERF_API int jitperf_resolve(const uintptr_t *addresses, size_t count, jitperf_frame_visitor visit, void *context);

#undef JITPERF_API

/* The rest is how the functions above reach the library. Nothing in it is for direct use. */

#ifdef __cplusplus
#define JITPERF_CAST_(type, value) reinterpret_cast<type>(value)
#else
#define JITPERF_CAST_(type, value) ((type)(value))
#endif
#if defined(__cplusplus) && __cplusplus >= 201103L
#define JITPERF_NULL_ nullptr
#else
#define JITPERF_NULL_ NULL
#endif

/* Asks the library once where its state is. From then on, a "no" takes no call. */
static inline int jitperf_may_be_on_(const unsigned char *(*locate)(void)) {
#ifdef __linux__
    static const unsigned char *found;
    const unsigned char *state = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!state, 0))
        __atomic_store_n(&found, state = locate(), __ATOMIC_RELEASE);
    return __atomic_load_n(state, __ATOMIC_RELAXED) == 0;
#else
    return !*locate();
#endif
}

#if defined(__linux__) && defined(JITPERF_LINK)
extern const unsigned char *jitperf_state_(void);

static inline int jitperf_ask_(int (*question)(void)) {
    return jitperf_may_be_on_(jitperf_state_) ? question() : 0;
}
#define jitperf_enabled() jitperf_ask_(jitperf_enabled)
#define jitperf_wants_replay() jitperf_ask_(jitperf_wants_replay)
#else
/* The symbol jitperf_api_v1. Later releases only add to its end. */
struct jitperf_api_ {
    size_t struct_size;
    const unsigned char *(*state)(void);
    int (*log)(const jitperf_function *);
    int (*moved)(jitperf_id *, uintptr_t);
    int (*configure)(const jitperf_settings *);
    int (*open)(void);
    void (*set_enabled)(int);
    int (*failure)(void);
    const char *(*error_message)(void);
    size_t (*path)(char *, size_t);
    /* Release 0.1.0 ends here. */
    int (*enabled)(void);
    int (*freed)(jitperf_id *);
    int (*wants_replay)(void);
    int (*open_descriptor)(int);
    jitperf_trampoline (*trampoline_for)(const char *, const char *, uint32_t);
    void (*trampoline_release)(jitperf_trampoline);
    int (*resolve)(const uintptr_t *, size_t, jitperf_frame_visitor, void *);
    int (*declare_frames)(const jitperf_declaration *);
    void (*set_root)(const void *);
};

#define JITPERF_HAS_(api, member) ((api) && (api)->struct_size > offsetof(struct jitperf_api_, member))

/* Uses dlsym, since a weak symbol misses a preloaded library in a program linked with -no-pie. */
static inline const struct jitperf_api_ *jitperf_find_(void) {
#ifdef __linux__
    enum { ABSENT = 0, UNKNOWN = 1 };
    static uintptr_t found = UNKNOWN;
    uintptr_t api = __atomic_load_n(&found, __ATOMIC_RELAXED);
    if (__builtin_expect(api == ABSENT, 1))
        return JITPERF_NULL_;
    if (api == UNKNOWN) {
        int saved_errno = errno;
        api = JITPERF_CAST_(uintptr_t, dlsym(JITPERF_NULL_ /* RTLD_DEFAULT */, "jitperf_api_v1"));
        if (api == ABSENT)
            dlerror(); /* The host must not take it for an error of its own. */
        errno = saved_errno;
        __atomic_store_n(&found, api, __ATOMIC_RELAXED);
    }
    return JITPERF_CAST_(const struct jitperf_api_ *, api);
#else
    return JITPERF_NULL_;
#endif
}

static inline int jitperf_enabled(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api && jitperf_may_be_on_(api->state) && (!JITPERF_HAS_(api, enabled) || api->enabled());
}

static inline int jitperf_log(const jitperf_function *function) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (api)
        return api->log(function);
    if (function && function->struct_size >= sizeof *function && function->id)
        function->id->index = function->id->address = function->id->size = 0;
    return 0;
}

static inline int jitperf_moved(jitperf_id *id, uintptr_t new_address) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? api->moved(id, new_address) : 0;
}

static inline int jitperf_freed(jitperf_id *id) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (JITPERF_HAS_(api, freed))
        return api->freed(id);
    if (id)
        id->index = id->address = id->size = 0;
    return 0;
}

static inline int jitperf_wants_replay(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api && jitperf_may_be_on_(api->state) && JITPERF_HAS_(api, wants_replay) && api->wants_replay();
}

static inline void *jitperf_no_frame_(void *a, void *b, void *c, jitperf_evaluator evaluate) {
    return evaluate(a, b, c);
}

static inline jitperf_trampoline jitperf_trampoline_for(const char *name, const char *file, uint32_t line) {
    const struct jitperf_api_ *api = jitperf_find_();
    return JITPERF_HAS_(api, trampoline_for) ? api->trampoline_for(name, file, line) : jitperf_no_frame_;
}

static inline void jitperf_trampoline_release(jitperf_trampoline trampoline) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (JITPERF_HAS_(api, trampoline_release))
        api->trampoline_release(trampoline);
}

static inline int jitperf_declare_frames(const jitperf_declaration *declaration) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (JITPERF_HAS_(api, declare_frames))
        return api->declare_frames(declaration);
    return api ? -7 /* E2BIG */ : 0;
}

static inline void jitperf_set_root(const void *root) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (JITPERF_HAS_(api, set_root))
        api->set_root(root);
}

static inline int jitperf_configure(const jitperf_settings *settings) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? api->configure(settings) : 0;
}

static inline int jitperf_open(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? (api->open)() : 0;
}

static inline int jitperf_open_descriptor(int fd) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (JITPERF_HAS_(api, open_descriptor))
        return api->open_descriptor(fd);
    return api ? -7 /* E2BIG */ : 0;
}

static inline void jitperf_set_enabled(int enabled) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (api)
        api->set_enabled(enabled);
}

static inline int jitperf_failure(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? api->failure() : 0;
}

static inline const char *jitperf_error_message(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? api->error_message() : "";
}

static inline size_t jitperf_path(char *buffer, size_t size) {
    const struct jitperf_api_ *api = jitperf_find_();
    if (api)
        return api->path(buffer, size);
    if (buffer && size)
        buffer[0] = '\0';
    return 0;
}

static inline int jitperf_resolve(const uintptr_t *addresses, size_t count, jitperf_frame_visitor visit, void *context) {
    const struct jitperf_api_ *api = jitperf_find_();
    return JITPERF_HAS_(api, resolve) ? api->resolve(addresses, count, visit, context) : -2 /* ENOENT */;
}

#undef JITPERF_HAS_
#endif

#undef JITPERF_CAST_
#undef JITPERF_NULL_

#ifdef __cplusplus
}
#endif

#endif
