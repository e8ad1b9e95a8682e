//! Where each build of CPython keeps what we read, in bytes. A field that a version lacks is 0.

pub(crate) static LAYOUTS: &[Layout] = &include!("layouts.txt");

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) minor: u8,
    pub(crate) is_free_threaded: bool,
    pub(crate) lists: Lists,
    pub(crate) thread: ThreadState,
    pub(crate) c_frame: CFrame,
    pub(crate) frame: Frame,
    pub(crate) code: Code,
    pub(crate) object: Object,
    pub(crate) text: Text,
    pub(crate) instance: Instance,
    pub(crate) keys: Keys,
    pub(crate) published: Option<Published>,
}

/// From `_PyRuntime` through each interpreter to each thread state.
#[derive(Clone, Copy)]
pub(crate) struct Lists {
    pub(crate) interpreters: u64,
    pub(crate) next_interpreter: u64,
    pub(crate) threads: u64,
    pub(crate) next_thread: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct ThreadState {
    /// In 3.11 and 3.12 it leads to a [`CFrame`].
    pub(crate) frame: u64,
    pub(crate) id: u64,
    pub(crate) native_id: u64,
}

/// What each call of the evaluation loop has on the C stack in 3.11 and 3.12.
#[derive(Clone, Copy)]
pub(crate) struct CFrame {
    pub(crate) current: u64,
    pub(crate) previous: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Frame {
    pub(crate) previous: u64,
    pub(crate) code: u64,
    pub(crate) instruction: u64,
    pub(crate) owner: u64,
    /// Which thread's copy of the bytecode it runs.
    pub(crate) copy: u64,
    pub(crate) locals: u64,
    pub(crate) size: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub(crate) name: u64,
    pub(crate) file: u64,
    pub(crate) lines: u64,
    pub(crate) first_line: u64,
    pub(crate) version: u64,
    pub(crate) first_traceable: u64,
    pub(crate) copies: u64,
    /// From 3.11 on, the bytecode follows.
    pub(crate) size: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Object {
    pub(crate) class: u64,
    pub(crate) length: u64,
    pub(crate) basic_size: u64,
    /// The contents of a `bytes`.
    pub(crate) bytes: u64,
}

/// A `str`.
#[derive(Clone, Copy)]
pub(crate) struct Text {
    pub(crate) state: u64,
    pub(crate) kind_bit: u32,
    pub(crate) ascii: u64,
    pub(crate) compact: u64,
}

/// The way to an object's attributes.
#[derive(Clone, Copy)]
pub(crate) struct Instance {
    /// These three are in its class.
    pub(crate) flags: u64,
    pub(crate) dict: u64,
    pub(crate) shared_keys: u64,
    /// From 3.11 on, its dict is this far before it.
    pub(crate) managed_dict: u64,
    /// These two are in the dict.
    pub(crate) keys: u64,
    pub(crate) values: u64,
    pub(crate) first_value: u64,
}

/// The keys of a dict. Their entries follow the indices.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// From 3.11 on, the logarithm of the bytes that the indices take. Before, their number.
    pub(crate) index_size: u64,
    pub(crate) kind: u64,
    pub(crate) count: u64,
    pub(crate) indices: u64,
}

/// Where `_Py_DebugOffsets` has the offsets of these fields.
#[derive(Clone, Copy)]
pub(crate) struct Published {
    pub(crate) lists: Lists,
    pub(crate) thread: ThreadState,
    /// `previous`, `code`, `instruction` and `owner`.
    pub(crate) frame: [u64; 4],
    /// `name`, `file`, `lines` and `first_line`.
    pub(crate) code: [u64; 4],
}
