//! Where each build of CPython keeps the fields that we read, as offsets in bytes. A field that a version lacks is 0.

pub(crate) static LAYOUTS: &[Layout] = &include!("layouts.txt");

/// The offsets of one build.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The 12 of CPython 3.12.
    pub(crate) minor: u8,
    pub(crate) is_free_threaded: bool,
    pub(crate) lists: ListOffsets,
    pub(crate) thread: ThreadStateOffsets,
    pub(crate) c_frame: CFrameOffsets,
    pub(crate) frame: FrameOffsets,
    pub(crate) code: CodeOffsets,
    pub(crate) object: ObjectOffsets,
    pub(crate) text: StrOffsets,
    pub(crate) instance: InstanceOffsets,
    pub(crate) keys: DictKeysOffsets,
    pub(crate) interpreter: InterpreterOffsets,
    pub(crate) gil: GilOffsets,
    pub(crate) event_loop: EventLoopOffsets,
    pub(crate) generator: GeneratorOffsets,
    pub(crate) builtins: BuiltinOffsets,
    pub(crate) published: Option<PublishedOffsets>,
}

/// The linked lists that lead from `_PyRuntime` through each interpreter to each thread state.
#[derive(Clone, Copy)]
pub(crate) struct ListOffsets {
    pub(crate) interpreters: u64,
    pub(crate) next_interpreter: u64,
    pub(crate) threads: u64,
    pub(crate) next_thread: u64,
}

/// `PyThreadState`.
#[derive(Clone, Copy)]
pub(crate) struct ThreadStateOffsets {
    /// Points to the innermost frame, or in 3.11 and 3.12 to the innermost `_PyCFrame`.
    pub(crate) frame: u64,
    /// Holds the thread's `pthread_self`.
    pub(crate) id: u64,
    /// Holds the kernel's id of the thread.
    pub(crate) native_id: u64,
}

/// `_PyCFrame`, which each call of the evaluation loop has on the C stack in 3.11 and 3.12.
#[derive(Clone, Copy)]
pub(crate) struct CFrameOffsets {
    pub(crate) current: u64,
    pub(crate) previous: u64,
}

/// `_PyInterpreterFrame`, or `PyFrameObject` before 3.11.
#[derive(Clone, Copy)]
pub(crate) struct FrameOffsets {
    pub(crate) previous: u64,
    pub(crate) code: u64,
    pub(crate) instruction: u64,
    pub(crate) owner: u64,
    /// `tlbc_index`: which thread's copy of the bytecode the frame runs, in a free-threaded build.
    pub(crate) copy: u64,
    pub(crate) locals: u64,
    /// How many bytes hold all of the above but the locals.
    pub(crate) size: usize,
}

/// `PyCodeObject`.
#[derive(Clone, Copy)]
pub(crate) struct CodeOffsets {
    /// From 3.11 on, this is the qualified name.
    pub(crate) name: u64,
    pub(crate) file: u64,
    pub(crate) lines: u64,
    pub(crate) first_line: u64,
    pub(crate) version: u64,
    pub(crate) first_traceable: u64,
    /// `co_tlbc`: the threads' copies of the bytecode, in a free-threaded build.
    pub(crate) copies: u64,
    pub(crate) flags: u64,
    /// The size of the structure. From 3.11 on, the bytecode follows it.
    pub(crate) size: usize,
}

/// Fields of several basic types.
#[derive(Clone, Copy)]
pub(crate) struct ObjectOffsets {
    /// `ob_type` of any object.
    pub(crate) class: u64,
    /// `ob_size` of an object whose size varies.
    pub(crate) length: u64,
    /// `tp_basicsize` of a class.
    pub(crate) basic_size: u64,
    /// The contents of a `bytes`.
    pub(crate) bytes: u64,
}

/// A `str`.
#[derive(Clone, Copy)]
pub(crate) struct StrOffsets {
    /// A set of bit fields, of which `kind` starts at `kind_bit`.
    pub(crate) state: u64,
    pub(crate) kind_bit: u32,
    /// The sizes of `PyASCIIObject` and of `PyCompactUnicodeObject`. The characters follow one of the two.
    pub(crate) ascii: u64,
    pub(crate) compact: u64,
}

/// The way to an object's attributes.
#[derive(Clone, Copy)]
pub(crate) struct InstanceOffsets {
    /// `tp_flags`, `tp_dictoffset` and `ht_cached_keys` of the object's class.
    pub(crate) flags: u64,
    pub(crate) dict: u64,
    pub(crate) shared_keys: u64,
    /// From 3.11 on, the pointer to an object's dict lies this far before the object.
    pub(crate) managed_dict: u64,
    /// `ma_keys` and `ma_values` of a dict.
    pub(crate) keys: u64,
    pub(crate) values: u64,
    /// The array within `PyDictValues`.
    pub(crate) first_value: u64,
}

/// `PyDictKeysObject`. Its entries follow its indices.
#[derive(Clone, Copy)]
pub(crate) struct DictKeysOffsets {
    /// From 3.11 on, this holds the logarithm of the indices' size in bytes. Before, it holds their number.
    pub(crate) index_size: u64,
    pub(crate) kind: u64,
    pub(crate) count: u64,
    pub(crate) indices: u64,
}

/// `PyInterpreterState`.
#[derive(Clone, Copy)]
pub(crate) struct InterpreterOffsets {
    pub(crate) modules: u64,
    /// The GIL lies here. Before 3.12 there is only one, and this is its offset in `_PyRuntime`.
    pub(crate) gil: u64,
}

/// `_gil_runtime_state`.
#[derive(Clone, Copy)]
pub(crate) struct GilOffsets {
    pub(crate) holder: u64,
    pub(crate) locked: u64,
    /// The first of its two condition variables and two mutexes.
    pub(crate) first_lock: u64,
}

/// What a thread state knows of the thread's event loop.
#[derive(Clone, Copy)]
pub(crate) struct EventLoopOffsets {
    /// Before 3.13, this dict has the running loop.
    pub(crate) dict: u64,
    /// The current `Context`. The next word counts how often that has changed.
    pub(crate) context: u64,
    /// The size of `PyThreadState`. The fields below follow it.
    pub(crate) state_size: u64,
    pub(crate) running_loop: u64,
    pub(crate) running_task: u64,
    /// The head of the list of the tasks that the thread has made.
    pub(crate) tasks: u64,
}

/// A generator, a coroutine or an asynchronous generator, which all start alike.
#[derive(Clone, Copy)]
pub(crate) struct GeneratorOffsets {
    /// The frame lies here, or before 3.11 a pointer to it.
    pub(crate) frame: u64,
    /// In 3.10 this is in the frame. In 3.9 it says only whether the generator runs.
    pub(crate) state: u64,
    /// Two values of the state. Those between them are of a suspended generator.
    pub(crate) created: i8,
    pub(crate) executing: i8,
    /// In the frame: the bottom of its stack of values in 3.10, and the top as an index or a pointer.
    pub(crate) stack: u64,
    pub(crate) top: u64,
    /// Before 3.11, `co_code` of a code object.
    pub(crate) bytecode: u64,
}

/// Fields of the built-in types through which one task leads to another.
#[derive(Clone, Copy)]
pub(crate) struct BuiltinOffsets {
    /// The size of `PyObject`, and so the offset of any object's first own field.
    pub(crate) header: u64,
    pub(crate) class_name: u64,
    pub(crate) base: u64,
    /// A tuple's items lie here, while a list has a pointer to its items.
    pub(crate) tuple_items: u64,
    pub(crate) list_items: u64,
    pub(crate) set_mask: u64,
    pub(crate) set_table: u64,
    pub(crate) function_name: u64,
    pub(crate) closure: u64,
}

/// From 3.13 on, CPython publishes its own offsets in `_Py_DebugOffsets`. These say where in that each offset lies.
#[derive(Clone, Copy)]
pub(crate) struct PublishedOffsets {
    pub(crate) lists: ListOffsets,
    pub(crate) thread: ThreadStateOffsets,
    pub(crate) interpreter: InterpreterOffsets,
    pub(crate) state_size: u64,
    /// For `previous`, `code`, `instruction` and `owner`.
    pub(crate) frame: [u64; 4],
    /// For `name`, `file`, `lines` and `first_line`.
    pub(crate) code: [u64; 4],
}
