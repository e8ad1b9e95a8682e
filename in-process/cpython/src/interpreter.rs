//! Tells which CPython a process runs, and refuses a build whose layout is not known.

use std::ffi::CStr;
use std::fmt;

use jitperf_sampler::AddressSpace;

use crate::layout::{EventLoopOffsets, InterpreterOffsets, LAYOUTS, Layout, ListOffsets, ThreadStateOffsets};

/// CPython in one address space.
#[derive(Clone, Copy)]
pub struct Cpython {
    pub(crate) layout: Layout,
    /// The address of `_PyRuntime`.
    pub(crate) runtime: u64,
    /// The address of `PyCode_Type`.
    pub(crate) code_type: u64,
    /// The time of `identify`, which tells this program from an earlier one in the same process.
    pub(crate) found_at: u64,
}

/// A CPython whose frames cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownCpython {
    /// The version is not supported. This has the minor version, unless that is older than 3.9.
    Version(Option<u8>),
    /// The version is supported, but the structures of this build differ.
    Build,
    /// The kernel does not let us read the memory of the process.
    Unreadable,
}

impl fmt::Display for UnknownCpython {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(Some(minor)) => {
                write!(f, "it is CPython 3.{minor}, which is newer than this jitperf")
            }
            Self::Version(None) => f.write_str("it is older than CPython 3.9"),
            Self::Build => f.write_str("its structures are not those of a 64-bit release of CPython"),
            Self::Unreadable => f.write_str("its memory cannot be read"),
        }
    }
}

impl Cpython {
    /// Examines one loaded file of a process. `symbol` gives the addresses of that file's dynamic
    /// symbols. Returns `None` if the file is not CPython.
    pub fn identify(
        space: &AddressSpace,
        symbol: impl Fn(&CStr) -> Option<u64>,
    ) -> Option<Result<Self, UnknownCpython>> {
        let code_type = symbol(c"PyCode_Type")?;
        Some(Self::examine(space, code_type, symbol))
    }

    fn examine(
        space: &AddressSpace,
        code_type: u64,
        symbol: impl Fn(&CStr) -> Option<u64>,
    ) -> Result<Self, UnknownCpython> {
        // The two versions before `Py_Version` are known by functions that they added.
        let minor = match symbol(c"Py_Version") {
            Some(version) => (read(space, version, 0)? >> 16) as u8,
            None if symbol(c"PyGC_Enable").is_some() => 10,
            None if symbol(c"PyFrame_GetBack").is_some() => 9,
            None => return Err(UnknownCpython::Version(None)),
        };
        let runtime = symbol(c"_PyRuntime").ok_or(UnknownCpython::Build)?;
        let layout = layout_of(space, minor, runtime)?;
        if read(space, code_type, layout.object.basic_size)? != layout.code.size as u64 {
            return Err(UnknownCpython::Build);
        }
        Ok(Self { layout, runtime, code_type, found_at: jitperf_sampler::now() })
    }
}

fn read(space: &AddressSpace, structure: u64, offset: u64) -> Result<u64, UnknownCpython> {
    space.word(structure, offset).ok_or(UnknownCpython::Unreadable)
}

/// The layout of this version, checked against the offsets that it publishes, and completed by them.
fn layout_of(space: &AddressSpace, minor: u8, runtime: u64) -> Result<Layout, UnknownCpython> {
    /// The offset of `free_threaded` in `_Py_DebugOffsets`.
    const FREE_THREADED_AT: u64 = 16;
    // From 3.13 on, `_PyRuntime` starts with `_Py_DebugOffsets`.
    let read_published = |offset| read(space, runtime, offset);
    let is_free_threaded = minor >= 13 && read_published(FREE_THREADED_AT)? == 1;
    let known =
        LAYOUTS.iter().find(|layout| layout.minor == minor && layout.is_free_threaded == is_free_threaded);
    let layout = *known.ok_or(UnknownCpython::Version(Some(minor)))?;
    let Some(published) = layout.published else { return Ok(layout) };

    let Layout { frame, code, .. } = layout;
    let frame_offsets =
        published.frame.into_iter().zip([frame.previous, frame.code, frame.instruction, frame.owner]);
    let code_offsets = published.code.into_iter().zip([code.name, code.file, code.lines, code.first_line]);
    for (published_at, expected) in frame_offsets.chain(code_offsets) {
        if read_published(published_at)? != expected {
            return Err(UnknownCpython::Build);
        }
    }
    // These fields move between the patch releases of a version.
    let lists = ListOffsets {
        interpreters: read_published(published.lists.interpreters)?,
        next_interpreter: read_published(published.lists.next_interpreter)?,
        threads: read_published(published.lists.threads)?,
        next_thread: read_published(published.lists.next_thread)?,
    };
    let thread = ThreadStateOffsets {
        frame: read_published(published.thread.frame)?,
        id: read_published(published.thread.id)?,
        native_id: read_published(published.thread.native_id)?,
    };
    let interpreter = InterpreterOffsets {
        modules: read_published(published.interpreter.modules)?,
        gil: read_published(published.interpreter.gil)?,
    };

    // The fields of the event loop are not published, but they move with a neighbour that is.
    let known = layout.event_loop;
    let state_size = read_published(published.state_size)?;
    let after_state = |offset: u64| match offset {
        0 => 0,
        _ => (offset - known.state_size).wrapping_add(state_size),
    };
    let event_loop = EventLoopOffsets {
        dict: known.dict,
        context: (known.context - layout.thread.native_id).wrapping_add(thread.native_id),
        state_size,
        running_loop: after_state(known.running_loop),
        running_task: after_state(known.running_task),
        tasks: after_state(known.tasks),
    };
    Ok(Layout { lists, thread, interpreter, event_loop, ..layout })
}

#[test]
fn an_interpreter_that_differs_is_refused() {
    let layout = LAYOUTS.iter().find(|layout| layout.minor == 12).unwrap();
    let identify = |version: u64, size: usize| {
        let version = [version];
        let class = [size as u64; 64];
        let symbol =
            |name: &CStr| Some(if name == c"Py_Version" { version.as_ptr() } else { class.as_ptr() } as u64);
        Cpython::identify(&AddressSpace::OfThread(std::process::id()), symbol).unwrap().err()
    };
    assert_eq!(identify(0x030c_00f0, layout.code.size), None);
    assert_eq!(identify(0x030c_00f0, layout.code.size + 16), Some(UnknownCpython::Build));
    assert_eq!(identify(0x030d_00f0, 200), Some(UnknownCpython::Build), "its published offsets are not ours");
    assert_eq!(identify(0x0363_00f0, layout.code.size), Some(UnknownCpython::Version(Some(99))));
}
