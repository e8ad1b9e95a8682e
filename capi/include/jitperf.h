/* jitperf.h: tells Linux profilers about a JIT's code. C99 and C++; MIT OR Apache-2.0.
 *
 *     jitperf_function f = {.struct_size = sizeof f, .name = "fib", .code = p, .code_size = n,
 *                           .unwind_kind = JITPERF_UNWIND_FRAME_POINTER};
 *     if (jitperf_enabled())
 *         jitperf_log(&f);
 *
 * By default this header needs no library, and its functions do nothing unless libjitperf_preload.so is
 * preloaded. (Before glibc 2.34, link with -ldl.) With -DJITPERF_LINK they are those of libjitperf.
 *
 * Structs lead with their size, zero means the default, and no pointer is kept after a call. Any thread may
 * call any function. No call changes errno or is a cancellation point.
 */
#ifndef JITPERF_H
#define JITPERF_H

#include <stddef.h>
#include <stdint.h>

#ifndef JITPERF_LINK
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
    JITPERF_CHECKED_COPY = 1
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
    JITPERF_STEP_TOGGLE_SIGNING = 11    /* aarch64's paciasp and autiasp. */
};

/* jitperf_step.reg is a DWARF number. These are the registers that functions save; aarch64's xN is N. */
enum {
    JITPERF_X86_64_RBX = 3,
    JITPERF_X86_64_RBP = 6,
    JITPERF_X86_64_R12 = 12,
    JITPERF_X86_64_R13 = 13,
    JITPERF_X86_64_R14 = 14,
    JITPERF_X86_64_R15 = 15,
    JITPERF_I686_EBX = 3,
    JITPERF_I686_EBP = 5,
    JITPERF_I686_ESI = 6,
    JITPERF_I686_EDI = 7,
    JITPERF_AARCH64_FP = 29,
    JITPERF_AARCH64_LR = 30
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
    jitperf_id *id;    /* If not NULL, gets what jitperf_moved needs. */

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
    JITPERF_IGNORE_ENVIRONMENT = 32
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

#ifdef JITPERF_LINK
#define JITPERF_API extern
#else
#define JITPERF_API static inline
#endif

/* A result below zero is a negative errno:
 *
 *     -EINVAL     a null pointer, an impossible size, or malformed lines, inlines or unwind info
 *     -EFAULT     a checked copy met unreadable memory
 *     -E2BIG      a struct uses fields that this library is too old to know
 *     -EDEADLK    called from a signal handler that interrupted another call, or from a child of vfork
 *     -EALREADY   jitperf_configure came too late
 *     -ECANCELED  an earlier failure has stopped logging
 *
 * Any other comes from the system, such as -ENOSPC. Then jitperf_failure says whether logging has stopped.
 */

/* 1 if functions are being logged, else 0. Ask before doing work that only logging needs. */
JITPERF_API int jitperf_enabled(void);

/* Logs a function, whose code is final and has not yet run. While logging is off, does nothing and gives 0.
 * A fault in its lines, inlines or unwind info is an error, but it is logged all the same, with what is sound. */
JITPERF_API int jitperf_log(const jitperf_function *function);

/* Logs that a function's code now runs at new_address, and brings *id up to date. */
JITPERF_API int jitperf_moved(jitperf_id *id, uintptr_t new_address);

/* Gives the settings. Optional; it must come before every other call. */
JITPERF_API int jitperf_configure(const jitperf_settings *settings);

/* Makes the dump now and not at the first function, so that a failure shows at start-up. */
JITPERF_API int jitperf_open(void);

/* Switches logging on or off. After a failure it stays off. */
JITPERF_API void jitperf_set_enabled(int enabled);

/* The failure that stopped logging, or 0. It also becomes this thread's message. */
JITPERF_API int jitperf_failure(void);

/* Why this thread's last failed call failed, or "". Valid until the thread's next call. */
JITPERF_API const char *jitperf_error_message(void);

/* Copies the dump's path as snprintf would, and gives its length: 0 while there is no dump. */
JITPERF_API size_t jitperf_path(char *buffer, size_t size);

#undef JITPERF_API

/* The rest is how the functions above reach the library. Nothing in it is for direct use. */

/* Asks the library once where its state is, and from then on reads it without a call. */
static inline int jitperf_is_on_(const unsigned char *(*locate)(void)) {
    static const unsigned char *found;
    const unsigned char *state = __atomic_load_n(&found, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!state, 0))
        __atomic_store_n(&found, state = locate(), __ATOMIC_RELEASE);
    return __atomic_load_n(state, __ATOMIC_RELAXED) == 0;
}

#ifdef JITPERF_LINK
extern const unsigned char *jitperf_state_(void);
#define jitperf_enabled() jitperf_is_on_(jitperf_state_)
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
};

/* Uses dlsym, since a weak symbol misses a preloaded library in a program linked with -no-pie. */
static inline const struct jitperf_api_ *jitperf_find_(void) {
    enum { ABSENT = 0, UNKNOWN = 1 };
    static uintptr_t found = UNKNOWN;
    uintptr_t api = __atomic_load_n(&found, __ATOMIC_RELAXED);
    if (__builtin_expect(api == ABSENT, 1))
        return NULL;
    if (api == UNKNOWN) {
        int saved_errno = errno;
        api = (uintptr_t)dlsym(NULL /* RTLD_DEFAULT */, "jitperf_api_v1");
        if (api == ABSENT)
            dlerror(); /* The host must not take it for an error of its own. */
        errno = saved_errno;
        __atomic_store_n(&found, api, __ATOMIC_RELAXED);
    }
    return (const struct jitperf_api_ *)api;
}

static inline int jitperf_enabled(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? jitperf_is_on_(api->state) : 0;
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

static inline int jitperf_configure(const jitperf_settings *settings) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? api->configure(settings) : 0;
}

static inline int jitperf_open(void) {
    const struct jitperf_api_ *api = jitperf_find_();
    return api ? (api->open)() : 0;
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
#endif

#ifdef __cplusplus
}
#endif

#endif
