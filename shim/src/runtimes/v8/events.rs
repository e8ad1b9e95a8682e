//! Logs the code of which V8's events tell. Those have only names, so lines and inlined calls come from V8's objects.
//!
//! A function's bytecode is logged as one byte at the pointer that its interpreted frames hold, by which the profiler names
//! those frames.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::{ptr, slice};

use jitperf_agent::{Agent, Function, FunctionId};
use jitperf_guest::Shared;
use jitperf_positions::{Code, Frame, Positions};
use jitperf_v8::{BYTECODE_SIZES, BytecodeSizes, CodeSource, Heap, Layout, Scripts};

use super::files::OwnFiles;
use crate::guard::as_guest_amid_signals;
use crate::sampler;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::{self, LoadedLibrary};

const CODE_ADDED: c_int = 0;
const CODE_MOVED: c_int = 1;
const BYTECODE: c_int = 0;
/// V8 does not tell when code is collected. Beyond this number, what has been logged is forgotten.
const MOST_REMEMBERED: usize = 300_000;
const MOST_PLAIN_SCRIPTS: usize = 10_000;
/// What stands for bytecode that has been forgotten, so that it does not take the name of what was at its new place.
const FORGOTTEN: &[u8] = b"JS:~(unknown)";

/// `v8::JitCodeEvent`.
#[repr(C)]
pub(super) struct Event {
    kind: c_int,
    code_kind: c_int,
    start: usize,
    size: usize,
    /// Null, or a handle of the function's `SharedFunctionInfo`.
    shared: *const u64,
    user_data: usize,
    wasm_source: usize,
    /// For a move, this is the new start.
    name: *const u8,
    name_size: usize,
}

struct KnownV8 {
    layout: &'static Layout,
    library: LoadedLibrary,
    bytecode_sizes: OnceLock<Option<BytecodeSizes>>,
}

/// What a move needs to know of the code.
enum Logged {
    MachineCode(FunctionId),
    Bytecode { name: Box<[u8]> },
}

/// What has been read of the isolate that this thread runs.
struct IsolateReader {
    heap: Heap,
    scripts: Scripts,
    /// Scripts whose functions need no other names, by their addresses. Since a script may move, each has its file too.
    plain_scripts: BTreeMap<u64, Box<[u8]>>,
}

static V8: OnceLock<KnownV8> = OnceLock::new();
/// By the start that V8's events give. The collector's threads tell of moves, so all isolates share this.
static LOGGED: Shared<BTreeMap<usize, Logged>> = Shared::new();

thread_local! {
    static READER: RefCell<Option<IsolateReader>> = const { RefCell::new(None) };
}

pub(super) fn prepare(layout: &'static Layout, library: LoadedLibrary) {
    V8.get_or_init(|| KnownV8 { layout, library, bytecode_sizes: OnceLock::new() });
}

/// Each isolate numbers its scripts anew.
pub(super) fn forget_scripts() {
    let _thread_is_ending = READER.try_with(RefCell::take);
}

pub(super) unsafe extern "C" fn on_event(event: &Event) {
    // Most events are single rows of positions, which lack the inlined calls.
    let (Some(v8), CODE_ADDED | CODE_MOVED) = (V8.get(), event.kind) else { return };
    as_guest_amid_signals(|| {
        if !sighting::is_wanted(Hook::RuntimeLog) {
            return;
        }
        if event.kind == CODE_MOVED {
            return v8.moved(event);
        }
        // SAFETY: V8 gives a name of this size, and a handle or null.
        let (name, shared) =
            unsafe { (slice::from_raw_parts(event.name, event.name_size), event.shared.as_ref().copied()) };
        if event.code_kind == BYTECODE {
            let traced = shared.and_then(|shared| v8.traced_name(name, shared));
            v8.log_bytecode(event.start, traced.as_ref().map_or(name, String::as_bytes).into());
        } else if name.starts_with(b"Builtin:") || name.starts_with(b"BytecodeHandler:") {
            // SAFETY: the builtins are readable, and never change.
            log_builtin(name, unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(event.start), event.size)
            });
        } else {
            v8.log_machine_code(event, name, shared);
        }
    });
}

impl KnownV8 {
    fn read<T>(&self, work: impl FnOnce(&mut IsolateReader) -> Option<T>) -> Option<T> {
        let new = || IsolateReader {
            heap: Heap::new(sampler::own_space(), self.layout),
            scripts: Scripts::default(),
            plain_scripts: BTreeMap::new(),
        };
        READER.try_with(|reader| work(reader.borrow_mut().get_or_insert_with(new))).ok()?
    }

    /// The name of an interpreted function, if V8's own lacks a column or has a place that is not the source's.
    fn traced_name(&self, name: &[u8], shared: u64) -> Option<String> {
        if !self.layout.names_have_columns {
            return self.read(|reader| reader.interpreted_name(shared));
        }
        let file = file_in(name)?;
        let field = (shared as usize & !1) + self.layout.script_of_function();
        // A checked read for each function would cost more than all the rest.
        // SAFETY: V8 has given us this object, which has the field.
        let script = unsafe { ptr::with_exposed_provenance::<u64>(field).read() };
        self.read(|reader| {
            if reader.plain_scripts.get(&script).is_some_and(|known| **known == *file) {
                return None;
            }
            if !reader.scripts.is_as_named(&mut reader.heap, shared, &OwnFiles)? {
                return reader.interpreted_name(shared);
            }
            if reader.plain_scripts.len() >= MOST_PLAIN_SCRIPTS {
                reader.plain_scripts.clear();
            }
            reader.plain_scripts.insert(script, file.into());
            None
        })
    }

    fn log_bytecode(&self, start: usize, name: Box<[u8]>) {
        let pointer = (start as u64).wrapping_sub(self.layout.bytecode_start) | 1;
        if let Ok(agent) = Agent::global() {
            let _only_lacks_a_name = agent.log_with_report(Function::new(&name, &[0]).bytecode().at(pointer));
        }
        remember(start, Logged::Bytecode { name });
    }

    fn log_machine_code(&self, event: &Event, name: &[u8], shared: Option<u64>) {
        let Event { start: address, size, .. } = *event;
        // Each start compiles dozens of Node's own functions to baseline code, and nobody has their source at hand.
        let needs_no_lines =
            self.layout.names_have_columns && name.starts_with(b"JS:^") && has(name, b" node:");
        let source = shared.filter(|_| !needs_no_lines).and_then(|shared| {
            self.read(|IsolateReader { heap, scripts, .. }| {
                let code = heap.code_at(address as u64)?;
                scripts.source_of(heap, &code, shared, self.bytecode_sizes(), &OwnFiles)
            })
        });
        let id = match &source {
            Some(source) => {
                let positions = &positions_in(source);
                let code =
                    Code { name: source.name(), address, size, first_line: source.first_line(), positions };
                Sighting::from(code).log_for_id(Hook::RuntimeLog)
            }
            None => Sighting { name, address, size, ..Sighting::default() }.log_for_id(Hook::RuntimeLog),
        };
        if let Some(id) = id {
            remember(address, Logged::MachineCode(id));
        }
    }

    fn moved(&self, event: &Event) {
        let new_start = event.name.addr();
        match LOGGED.with(|logged| logged.remove(&event.start)) {
            Some(Logged::MachineCode(id)) => {
                if let Ok(id) = Agent::global().and_then(|agent| agent.moved(id, new_start as u64)) {
                    remember(new_start, Logged::MachineCode(id));
                }
            }
            // The old place keeps its name, since frames point to it until the collection ends.
            Some(Logged::Bytecode { name }) => self.log_bytecode(new_start, name),
            None if event.code_kind == BYTECODE => self.log_bytecode(new_start, FORGOTTEN.into()),
            None => {}
        }
    }

    fn bytecode_sizes(&self) -> Option<&BytecodeSizes> {
        let read = || {
            let table = self.library.extent_in_file(BYTECODE_SIZES)?;
            sys::read_bytes(table.start, table.len()).map(BytecodeSizes)
        };
        self.bytecode_sizes.get_or_init(read).as_ref()
    }
}

impl IsolateReader {
    fn interpreted_name(&mut self, shared: u64) -> Option<String> {
        Some(self.scripts.function(&mut self.heap, shared, &OwnFiles)?.logged_name('~'))
    }
}

/// The path in `NAME FILE:LINE:COLUMN`. Node's own modules and the code of `eval` have none.
fn file_in(name: &[u8]) -> Option<&[u8]> {
    let place = &name[memchr::memchr(b'/', name)?..];
    let file = place.rsplitn(3, |&byte| byte == b':').nth(2)?;
    (!has(name, b" node:")).then_some(file)
}

fn has(name: &[u8], part: &[u8]) -> bool {
    memchr::memchr_iter(part[0], name).any(|start| name[start..].starts_with(part))
}

/// There are thousands, and each isolate tells of the same ones. So this takes a shorter way than a [`Sighting`].
fn log_builtin(name: &[u8], code: &[u8]) {
    let start = code.as_ptr().addr();
    if !LOGGED.with(|logged| logged.contains_key(&start))
        && let Ok((id, _)) =
            Agent::global().and_then(|agent| agent.log_for_profiler(Function::new(name, code)))
    {
        remember(start, Logged::MachineCode(id));
    }
}

fn remember(start: usize, code: Logged) {
    LOGGED.with(|logged| {
        if logged.len() >= MOST_REMEMBERED {
            // Only `eval` and its relatives make so many functions, and their scripts have no names.
            logged.retain(|_, code| !matches!(code, Logged::Bytecode { name } if has(name, b" :")));
            if logged.len() >= MOST_REMEMBERED / 4 * 3 {
                logged.clear();
            }
        }
        logged.insert(start, code);
    });
}

fn positions_in(source: &CodeSource) -> Positions<'_> {
    let mut positions = Positions::default();
    for (offset, frames) in source.rows() {
        let frames = frames.into_iter().map(|frame| Frame {
            name: frame.name,
            file: frame.place.file,
            first_line: frame.first_line,
            line: frame.place.line,
            column: frame.place.column,
        });
        positions.push(offset, frames);
    }
    positions
}
