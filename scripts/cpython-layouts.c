/* Prints one CPython's `Layout`, in Rust. A field that this version lacks is 0. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif
#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#endif

#if MINOR >= 13
#include <internal/pycore_tstate.h>
#endif

#ifdef Py_GIL_DISABLED
#define FREE_THREADED 1
#else
#define FREE_THREADED 0
#endif

#define PUBLISHED(field) offsetof(_Py_DebugOffsets, field)

static void print_instance(void) {
    /* Before 3.11 the keys of a dict are in no header. */
    size_t index_size = 8, kind = 0, count = 32, indices = 40, first_value = 0, managed_dict = 0;
#if MINOR >= 11
    index_size = offsetof(PyDictKeysObject, dk_log2_index_bytes);
    kind = offsetof(PyDictKeysObject, dk_kind);
    count = offsetof(PyDictKeysObject, dk_nentries);
    indices = offsetof(PyDictKeysObject, dk_indices);
    first_value = offsetof(PyDictValues, values);
    managed_dict = (FREE_THREADED ? 1 : 3) * sizeof(PyObject *);
#endif
    printf("        instance: InstanceOffsets {\n            flags: %zu, dict: %zu, shared_keys: %zu, managed_dict: %zu,\n"
           "            keys: %zu, values: %zu, first_value: %zu,\n        },\n",
           offsetof(PyTypeObject, tp_flags), offsetof(PyTypeObject, tp_dictoffset),
           offsetof(PyHeapTypeObject, ht_cached_keys), managed_dict, offsetof(PyDictObject, ma_keys),
           offsetof(PyDictObject, ma_values), first_value);
    printf("        keys: DictKeysOffsets { index_size: %zu, kind: %zu, count: %zu, indices: %zu },\n", index_size, kind, count, indices);
}

static void print_waits(void) {
    size_t modules, gil, running_loop = 0, running_task = 0, tasks = 0;
    size_t frame, state, stack = 0, top, bytecode = 0;
    int created = 0, executing = 1;
#if MINOR >= 12
    modules = offsetof(PyInterpreterState, imports.modules);
    gil = offsetof(PyInterpreterState, _gil);
#else
    modules = offsetof(PyInterpreterState, modules);
    gil = offsetof(_PyRuntimeState, ceval.gil);
#endif
#if MINOR >= 13
    running_loop = offsetof(_PyThreadStateImpl, asyncio_running_loop);
#endif
#if MINOR >= 14
    running_task = offsetof(_PyThreadStateImpl, asyncio_running_task);
    tasks = offsetof(_PyThreadStateImpl, asyncio_tasks_head);
#endif
#if MINOR >= 10
    created = FRAME_CREATED;
    executing = FRAME_EXECUTING;
#endif
#if MINOR >= 11
    frame = offsetof(PyGenObject, gi_iframe);
    state = offsetof(PyGenObject, gi_frame_state);
#else
    frame = offsetof(PyGenObject, gi_frame);
    bytecode = offsetof(PyCodeObject, co_code);
#endif
#if MINOR >= 14
    top = offsetof(_PyInterpreterFrame, stackpointer);
#elif MINOR >= 11
    top = offsetof(_PyInterpreterFrame, stacktop);
#elif MINOR == 10
    state = offsetof(PyFrameObject, f_state);
    stack = offsetof(PyFrameObject, f_valuestack);
    top = offsetof(PyFrameObject, f_stackdepth);
#else
    state = offsetof(PyGenObject, gi_running);
    top = offsetof(PyFrameObject, f_stacktop);
#endif
    printf("        interpreter: InterpreterOffsets { modules: %zu, gil: %zu },\n", modules, gil);
    printf("        gil: GilOffsets { holder: %zu, locked: %zu, first_lock: %zu },\n",
           offsetof(struct _gil_runtime_state, last_holder), offsetof(struct _gil_runtime_state, locked),
           offsetof(struct _gil_runtime_state, cond));
    printf("        event_loop: EventLoopOffsets {\n            dict: %zu, context: %zu, state_size: %zu, running_loop: %zu, "
           "running_task: %zu, tasks: %zu,\n        },\n", offsetof(PyThreadState, dict), offsetof(PyThreadState, context),
           sizeof(PyThreadState), running_loop, running_task, tasks);
    printf("        generator: GeneratorOffsets {\n            frame: %zu, state: %zu, created: %d, executing: %d, stack: %zu, "
           "top: %zu, bytecode: %zu,\n        },\n", frame, state, created, executing, stack, top, bytecode);
    printf("        builtins: BuiltinOffsets {\n            header: %zu, class_name: %zu, base: %zu, tuple_items: %zu, "
           "list_items: %zu,\n            set_mask: %zu, set_table: %zu, function_name: %zu, closure: %zu,\n        },\n",
           sizeof(PyObject), offsetof(PyTypeObject, tp_name), offsetof(PyTypeObject, tp_base), offsetof(PyTupleObject, ob_item),
           offsetof(PyListObject, ob_item), offsetof(PySetObject, mask), offsetof(PySetObject, table),
           offsetof(PyFunctionObject, func_name), offsetof(PyFunctionObject, func_closure));
}

int main(void) {
    size_t threads, thread_frame, native_id = 0, current = 0, outer = 0;
    size_t previous, code, instruction, owner = 0, copy = 0, locals, frame_size;
    size_t name, lines, version = 0, first_traceable = 0, bytecode = 0, copies = 0;
#if MINOR >= 11
    threads = offsetof(PyInterpreterState, threads.head);
    native_id = offsetof(PyThreadState, native_thread_id);
    previous = offsetof(_PyInterpreterFrame, previous);
    owner = offsetof(_PyInterpreterFrame, owner);
    frame_size = locals = offsetof(_PyInterpreterFrame, localsplus);
    name = offsetof(PyCodeObject, co_qualname);
    first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
    bytecode = offsetof(PyCodeObject, co_code_adaptive);
#else
    threads = offsetof(PyInterpreterState, tstate_head);
    thread_frame = offsetof(PyThreadState, frame);
    previous = offsetof(PyFrameObject, f_back);
    code = offsetof(PyFrameObject, f_code);
    instruction = offsetof(PyFrameObject, f_lasti);
    frame_size = instruction + 8;
    locals = offsetof(PyFrameObject, f_localsplus);
    name = offsetof(PyCodeObject, co_name);
#endif
#if MINOR >= 13
    thread_frame = offsetof(PyThreadState, current_frame);
    code = offsetof(_PyInterpreterFrame, f_executable);
    instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#elif MINOR >= 11
    thread_frame = offsetof(PyThreadState, cframe);
    current = offsetof(_PyCFrame, current_frame);
    outer = offsetof(_PyCFrame, previous);
    code = offsetof(_PyInterpreterFrame, f_code);
    instruction = offsetof(_PyInterpreterFrame, prev_instr);
#endif
#if MINOR == 9
    lines = offsetof(PyCodeObject, co_lnotab);
#else
    lines = offsetof(PyCodeObject, co_linetable);
#endif
#if MINOR >= 12
    version = offsetof(PyCodeObject, co_version);
#endif
#if MINOR >= 14 && FREE_THREADED
    copy = offsetof(_PyInterpreterFrame, tlbc_index);
    copies = offsetof(PyCodeObject, co_tlbc);
#endif
    PyASCIIObject text = {0};
    unsigned state;
    text.state.kind = 1;
    memcpy(&state, &text.state, sizeof state);

    printf("    Layout {\n        minor: %d,\n        is_free_threaded: %s,\n", MINOR, FREE_THREADED ? "true" : "false");
    printf("        lists: ListOffsets { interpreters: %zu, next_interpreter: %zu, threads: %zu, next_thread: %zu },\n",
           offsetof(_PyRuntimeState, interpreters.head), offsetof(PyInterpreterState, next), threads,
           offsetof(PyThreadState, next));
    printf("        thread: ThreadStateOffsets { frame: %zu, id: %zu, native_id: %zu },\n", thread_frame,
           offsetof(PyThreadState, thread_id), native_id);
    printf("        c_frame: CFrameOffsets { current: %zu, previous: %zu },\n", current, outer);
    printf("        frame: FrameOffsets { previous: %zu, code: %zu, instruction: %zu, owner: %zu, copy: %zu, "
           "locals: %zu, size: %zu },\n", previous, code, instruction, owner, copy, locals, frame_size);
    printf("        code: CodeOffsets {\n            name: %zu, file: %zu, lines: %zu, first_line: %zu, version: %zu, "
           "first_traceable: %zu,\n            copies: %zu, flags: %zu, size: %zu,\n        },\n",
           name, offsetof(PyCodeObject, co_filename), lines, offsetof(PyCodeObject, co_firstlineno), version,
           first_traceable, copies, offsetof(PyCodeObject, co_flags), bytecode ? bytecode : sizeof(PyCodeObject));
    printf("        object: ObjectOffsets { class: %zu, length: %zu, basic_size: %zu, bytes: %zu },\n",
           offsetof(PyObject, ob_type), offsetof(PyVarObject, ob_size), offsetof(PyTypeObject, tp_basicsize),
           offsetof(PyBytesObject, ob_sval));
    printf("        text: StrOffsets { state: %zu, kind_bit: %d, ascii: %zu, compact: %zu },\n", offsetof(PyASCIIObject, state),
           __builtin_ctz(state), sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject));
    print_instance();
    print_waits();
#if MINOR >= 13
    printf("        published: Some(PublishedOffsets {\n");
    printf("            lists: ListOffsets { interpreters: %zu, next_interpreter: %zu, threads: %zu, next_thread: %zu },\n",
           PUBLISHED(runtime_state.interpreters_head), PUBLISHED(interpreter_state.next),
           PUBLISHED(interpreter_state.threads_head), PUBLISHED(thread_state.next));
    printf("            thread: ThreadStateOffsets { frame: %zu, id: %zu, native_id: %zu },\n",
           PUBLISHED(thread_state.current_frame), PUBLISHED(thread_state.thread_id),
           PUBLISHED(thread_state.native_thread_id));
    printf("            interpreter: InterpreterOffsets { modules: %zu, gil: %zu },\n            state_size: %zu,\n",
           PUBLISHED(interpreter_state.imports_modules), PUBLISHED(interpreter_state.gil_runtime_state),
           PUBLISHED(thread_state.size));
    printf("            frame: [%zu, %zu, %zu, %zu],\n", PUBLISHED(interpreter_frame.previous),
           PUBLISHED(interpreter_frame.executable), PUBLISHED(interpreter_frame.instr_ptr),
           PUBLISHED(interpreter_frame.owner));
    printf("            code: [%zu, %zu, %zu, %zu],\n        }),\n", PUBLISHED(code_object.qualname),
           PUBLISHED(code_object.filename), PUBLISHED(code_object.linetable), PUBLISHED(code_object.firstlineno));
#else
    printf("        published: None,\n");
#endif
    printf("    },\n");
}
