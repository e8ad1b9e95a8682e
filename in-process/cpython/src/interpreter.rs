//! Tells which CPython a process runs, and refuses one that is not as we know it.

use std::ffi::CStr;
use std::fmt;

use jitperf_sampler::read_word;

use crate::layout::{LAYOUTS, Layout, Lists, ThreadState};

/// CPython in one address space.
#[derive(Clone, Copy)]
pub struct Cpython {
    pub(crate) layout: Layout,
    pub(crate) runtime: u64,
    pub(crate) code_type: u64,
    /// Tells it from an earlier program in its process.
    pub(crate) found_at: u64,
}

/// A CPython whose frames cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownCpython {
    /// With its minor version, if it is 3.9 or later.
    Version(Option<u8>),
    Build,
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
    /// `symbol` gives the addresses of one file's dynamic symbols in the process of `thread`. `None` if that
    /// file is not CPython.
    pub fn identify(
        thread: u32,
        symbol: impl Fn(&CStr) -> Option<u64>,
    ) -> Option<Result<Self, UnknownCpython>> {
        let code_type = symbol(c"PyCode_Type")?;
        let read = |structure, offset| read_word(thread, structure, offset).ok_or(UnknownCpython::Unreadable);
        // The two versions before `Py_Version` are known by functions that they added.
        let minor = match symbol(c"Py_Version") {
            Some(version) => read(version, 0).map(|version| (version >> 16) as u8),
            None if symbol(c"PyGC_Enable").is_some() => Ok(10),
            None if symbol(c"PyFrame_GetBack").is_some() => Ok(9),
            None => Err(UnknownCpython::Version(None)),
        };
        Some(minor.and_then(|minor| {
            let runtime = symbol(c"_PyRuntime").ok_or(UnknownCpython::Build)?;
            let layout = layout_of(minor, runtime, read)?;
            if read(code_type, layout.object.basic_size)? != layout.code.size as u64 {
                return Err(UnknownCpython::Build);
            }
            Ok(Self { layout, runtime, code_type, found_at: jitperf_sampler::now() })
        }))
    }
}

fn layout_of(
    minor: u8,
    runtime: u64,
    read: impl Fn(u64, u64) -> Result<u64, UnknownCpython>,
) -> Result<Layout, UnknownCpython> {
    /// In `_Py_DebugOffsets`, which starts the runtime from 3.13 on.
    const FREE_THREADED_AT: u64 = 16;
    let is_free_threaded = minor >= 13 && read(runtime, FREE_THREADED_AT)? == 1;
    let known = LAYOUTS.iter().find(|it| it.minor == minor && it.is_free_threaded == is_free_threaded);
    let layout = *known.ok_or(UnknownCpython::Version(Some(minor)))?;
    let Some(published) = layout.published else { return Ok(layout) };

    let Layout { frame, code, .. } = layout;
    let ours = [
        [frame.previous, frame.code, frame.instruction, frame.owner],
        [code.name, code.file, code.lines, code.first_line],
    ];
    for (&at, &offset) in [published.frame, published.code].as_flattened().iter().zip(ours.as_flattened()) {
        if read(runtime, at)? != offset {
            return Err(UnknownCpython::Build);
        }
    }
    // These move between the patch releases of a version.
    let (lists, thread, offset) = (published.lists, published.thread, |at| read(runtime, at));
    Ok(Layout {
        lists: Lists {
            interpreters: offset(lists.interpreters)?,
            next_interpreter: offset(lists.next_interpreter)?,
            threads: offset(lists.threads)?,
            next_thread: offset(lists.next_thread)?,
        },
        thread: ThreadState {
            frame: offset(thread.frame)?,
            id: offset(thread.id)?,
            native_id: offset(thread.native_id)?,
        },
        ..layout
    })
}

#[test]
fn an_interpreter_that_differs_is_refused() {
    let layout = LAYOUTS.iter().find(|it| it.minor == 12).unwrap();
    let identify = |version: u64, size: usize| {
        let (version, class) = ([version], [size as u64; 64]);
        let symbol =
            |name: &CStr| Some(if name == c"Py_Version" { version.as_ptr() } else { class.as_ptr() } as u64);
        Cpython::identify(std::process::id(), symbol).unwrap().err()
    };
    assert_eq!(identify(0x030c_00f0, layout.code.size), None);
    assert_eq!(identify(0x030c_00f0, layout.code.size + 16), Some(UnknownCpython::Build));
    assert_eq!(identify(0x030d_00f0, 200), Some(UnknownCpython::Build), "its published offsets are not ours");
    assert_eq!(identify(0x0363_00f0, layout.code.size), Some(UnknownCpython::Version(Some(99))));
}
