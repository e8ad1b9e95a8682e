/* Calls every function of jitperf.h, well and badly. It is valid C99 and C++; tests/tests/capi.rs reads the dump. */
#include <assert.h>
#include <errno.h>
#include <jitperf.h>
#include <stdio.h>
#include <string.h>

/* push rbp; mov rbp, rsp; nop; pop rbp; ret */
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3};

/* The same, as an assembler describes it: the code, and a table with a CIE and an FDE. */
extern const unsigned char assembled[] __asm__("assembled"), table[] __asm__("table");
enum { FDE_OFFSET = 24, TABLE_SIZE = 56 };
__asm__(".pushsection .rodata\n"
        "assembled: .byte 0x55, 0x48, 0x89, 0xe5, 0x90, 0x5d, 0xc3\n"
        ".balign 8\n"
        "table: .long 20, 0; .byte 1; .asciz \"zR\"; .byte 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0\n"
        ".long 28, 28, assembled - ., 7\n"
        ".byte 0, 0x41, 0x0e, 16, 0x86, 2, 0x43, 0x0d, 6, 0x42, 0x0c, 7, 8, 0xc6, 0, 0\n"
        ".popsection");

static const jitperf_step steps[] = {
    {1, JITPERF_STEP_PUSH, JITPERF_X86_64_RBP, 0},
    {4, JITPERF_STEP_SET_FRAME_POINTER, 0, 0},
    {6, JITPERF_STEP_POP, JITPERF_X86_64_RBP, 0},
};
/* The same frames, from the other kinds of step. */
static const jitperf_step other_steps[] = {
    {0, JITPERF_STEP_REMEMBER, 0, 0},
    {0, JITPERF_STEP_ALLOC, 0, 64},
    {0, JITPERF_STEP_RECALL, 0, 0},
    {1, JITPERF_STEP_ALLOC, 0, 8},
    {1, JITPERF_STEP_SAVE, JITPERF_X86_64_RBP, 0},
    {4, JITPERF_STEP_SET_FRAME_POINTER, 0, 0},
    {6, JITPERF_STEP_ALLOC, 0, 32},
    {6, JITPERF_STEP_RESET_STACK, 0, 0},
    {6, JITPERF_STEP_RESTORE, JITPERF_X86_64_RBP, 0},
    {6, JITPERF_STEP_FREE, 0, 8},
};

static jitperf_function f;

static void start(const char *name, uint32_t unwind_kind) {
    f = jitperf_describe(name, assembled, sizeof code);
    f.unwind_kind = unwind_kind;
    f.eh_frame = table;
    f.eh_frame_size = TABLE_SIZE;
    f.steps = steps;
    f.step_count = 3;
}

#define LOGS(name, unwind_kind, change) (start(name, unwind_kind), change, assert(jitperf_log(&f) == 0))
#define REFUSES(unwind_kind, change, error, words)                                                          \
    (start("bad", unwind_kind), change, assert(jitperf_log(&f) == -error),                                  \
     assert(strstr(jitperf_error_message(), words)))

/* The function is logged, as "partial", without the part that is at fault. */
#define REPORTS(unwind_kind, change, error, words)                                                          \
    (start("partial", unwind_kind), f.id = &id, change, assert(jitperf_log(&f) == -error && id.index != 0), \
     assert(strstr(jitperf_error_message(), words)))

static const jitperf_inline inlines[] = {{"middle", NULL, 11, 3, 0, 20}, {"inner", "middle.src", 21, 0, 1, 30}};
static const jitperf_position positions[] = {{4, 31, 2, 2, "inner.src"}, {0, 10, 0, 0, NULL}};

static void give_inlines(void) {
    f.file = "main.src";
    f.first_line = 9;
    f.inlines = inlines, f.inline_count = 2;
    f.positions = positions, f.position_count = 2;
}

static void *pick(void *a, void *b, void *c) {
    return a == &f && !b ? c : NULL;
}

static void call_through_a_trampoline(void) {
    char result;
    jitperf_trampoline frame = jitperf_trampoline_for("interpreted", NULL, 0);
    assert(frame(&f, NULL, &result, pick) == &result);
    jitperf_trampoline_release(frame);
}

static void good_calls(void) {
    static const jitperf_line lines[] = {{0, 10, 0, NULL}, {4, 20, 5, "inlined.src"}};
    static jitperf_step many[200];
    unsigned char copy[TABLE_SIZE];
    jitperf_id id;
    size_t i;
    memcpy(copy, table, sizeof copy);
    for (i = 0; i < 200; i++)
        many[i] = i < 197 ? other_steps[0] : steps[i - 197];

    LOGS("frame pointer", JITPERF_UNWIND_FRAME_POINTER, (void)0);
    LOGS("frame by steps", JITPERF_UNWIND_STEPS, (void)0);
    LOGS("frame by other steps", JITPERF_UNWIND_STEPS, (f.steps = other_steps, f.step_count = 10));
    LOGS("frame by many steps", JITPERF_UNWIND_STEPS, (f.steps = many, f.step_count = 200));
    LOGS("frame by table", JITPERF_UNWIND_EH_FRAME, (void)0);
    LOGS("frame by FDE", JITPERF_UNWIND_EH_FRAME, f.fde_offset = FDE_OFFSET);
    LOGS("frame by copy", JITPERF_UNWIND_EH_FRAME, (f.eh_frame = copy, f.eh_frame_address = (uintptr_t)table));
    LOGS("frame checked", JITPERF_UNWIND_EH_FRAME, (f.flags = JITPERF_CHECKED_COPY, f.address = 0x12340000));
    LOGS("lines", JITPERF_UNWIND_LEAF, (f.file = "main.src", f.lines = lines, f.line_count = 2));
    LOGS("inlines", 0, give_inlines());
    LOGS("sized name", 0, f.name_size = 5);
    LOGS("older header", 99, f.struct_size = offsetof(jitperf_function, unwind_kind));
    LOGS("moves", 0, (f.code = code, f.address = 0x1000, f.id = &id));
    assert(jitperf_moved(&id, 0x2000) == 0 && jitperf_moved(&id, 0x3000) == 0 && id.address == 0x3000);
    assert(jitperf_freed(&id) == 0 && id.index == 0 && jitperf_freed(&id) == 0);
    call_through_a_trampoline();

    jitperf_set_enabled(0);
    assert(!jitperf_enabled() && !jitperf_wants_replay());
    LOGS("switched off", 0, f.id = &id);
    call_through_a_trampoline();
    jitperf_set_enabled(1);
    assert(jitperf_wants_replay() && !jitperf_wants_replay());
    assert(id.index == 0 && jitperf_moved(&id, 0x4000) == 0);
}

static void bad_calls(void) {
    static const jitperf_line far[] = {{8, 1, 0, "a"}};
    static const jitperf_line nameless[] = {{0, 1, 0, NULL}};
    static const jitperf_step unknown[] = {{1, 99, 0, 0}}, signing[] = {{1, JITPERF_STEP_TOGGLE_SIGNING, 0, 0}};
    static const jitperf_inline unnamed[] = {{NULL, "a", 1, 0, 0, 0}};
    const size_t huge = (size_t)-1;
    jitperf_id id, forged = {1000, 0x1000, 8};
    struct {
        jitperf_function known;
        size_t unknown;
    } newer;

    assert(jitperf_log(NULL) == -EINVAL && jitperf_configure(NULL) == -EINVAL);
    assert(jitperf_freed(NULL) == -EINVAL && jitperf_trampoline_for(NULL, NULL, 0)(&f, NULL, &id, pick) == &id);
    assert(jitperf_moved(NULL, 1) == -EINVAL && jitperf_moved(&forged, 0x2000) == -EINVAL);
    REFUSES(0, f.struct_size = 0, EINVAL, "struct_size");
    REFUSES(0, f.struct_size = huge, EINVAL, "struct_size");
    REFUSES(0, f.name = NULL, EINVAL, "name is null");
    REFUSES(0, f.name_size = 4, EINVAL, "NUL");
    REFUSES(0, f.name_size = huge, EINVAL, "name_size");
    REFUSES(0, f.code = NULL, EINVAL, "code is null");
    REFUSES(0, f.code_size = 0, EINVAL, "empty");
    REFUSES(0, f.code_size = huge, EINVAL, "code_size");
    REFUSES(0, f.address = huge, EINVAL, "address space");
    REFUSES(0, f.flags = 1u << 31, EINVAL, "flag");
    REPORTS(0, (f.inline_count = 1), EINVAL, "inlines is null");
    REPORTS(0, (f.inlines = unnamed, f.inline_count = 1), EINVAL, "name is null");
    REPORTS(0, (f.inlines = inlines, f.inline_count = 1), EINVAL, "no file");
    REPORTS(0, (f.position_count = 1), EINVAL, "positions is null");
    REPORTS(99, (void)0, EINVAL, "unwind_kind");
    REPORTS(0, f.line_count = 1, EINVAL, "lines is null");
    REPORTS(0, (f.lines = far, f.line_count = huge), EINVAL, "line_count");
    REPORTS(0, (f.lines = far, f.line_count = 1), EINVAL, "beyond the end");
    REPORTS(0, (f.lines = nameless, f.line_count = 1), EINVAL, "no file");
    REPORTS(JITPERF_UNWIND_STEPS, f.steps = NULL, EINVAL, "steps is null");
    REPORTS(JITPERF_UNWIND_STEPS, (f.steps = unknown, f.step_count = 1), EINVAL, "kind");
    REPORTS(JITPERF_UNWIND_STEPS, (f.steps = signing, f.step_count = 1), EINVAL, "aarch64");
    REPORTS(JITPERF_UNWIND_EH_FRAME, f.eh_frame = NULL, EINVAL, "eh_frame is null");
    REPORTS(JITPERF_UNWIND_EH_FRAME, f.eh_frame_size = 40, EINVAL, "offset 24");
    REPORTS(JITPERF_UNWIND_EH_FRAME, f.code = &newer, EINVAL, "no FDE");
    REPORTS(JITPERF_UNWIND_EH_FRAME, (f.flags = JITPERF_CHECKED_COPY, f.eh_frame = (void *)8), EFAULT, "0x8");
    REFUSES(0, (f.flags = JITPERF_CHECKED_COPY, f.code = (void *)8, f.code_size = 1 << 30), EFAULT, "0x8");

    start("newer header", 0);
    newer.known = f;
    newer.known.struct_size = sizeof newer;
    newer.unknown = 1;
    assert(jitperf_log(&newer.known) == -E2BIG);
    newer.unknown = 0;
    assert(jitperf_log(&newer.known) == 0);
}

int main(void) {
    jitperf_settings settings = jitperf_default_settings();
    char path[4096], cut[4];
    settings.directory = "chosen";
    settings.mode = 0640;
    settings.flags = JITPERF_NO_STOCK_PERF;

    errno = EDOM;
    assert(jitperf_configure(&settings) == 0 && jitperf_path(path, sizeof path) == 0 && !path[0]);
    if (!jitperf_enabled()) {
        LOGS("no library", 0, (void)0);
        call_through_a_trampoline();
        assert(!jitperf_wants_replay() && jitperf_open_descriptor(0) == 0);
        assert(jitperf_open() == 0 && jitperf_failure() == 0 && !*jitperf_error_message() && errno == EDOM);
        return 0;
    }
    jitperf_set_enabled(0);
    assert(jitperf_configure(&settings) == -EALREADY && jitperf_open() == 0);
    assert(jitperf_path(path, sizeof path) == strlen(path));
    assert(jitperf_path(cut, sizeof cut) == strlen(path) && strlen(cut) == 3);
    jitperf_set_enabled(1);
    good_calls();
    bad_calls();
    assert(jitperf_enabled() && jitperf_failure() == 0 && errno == EDOM);
    printf("%s", path);
    return 0;
}
