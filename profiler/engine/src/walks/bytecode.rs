//! The interpreted functions that walkers have described, or that VMs have logged.

use std::cell::OnceCell;
use std::rc::Rc;

use jitperf_code::{JitFunction, Module, ModuleId};
use jitperf_sampler::{EPOCH, Label, WalkerMessage};
use rustc_hash::FxHashMap;

use super::WalkedProcess;
use super::labels::LabelNames;
use crate::{InterpretedFunction, Location, Placement};

/// Bounds the memory for a VM that goes on logging new bytecode.
const MOST_LOGGED: usize = 100_000;

/// A function that an interpreter runs, as its runtime has decoded it.
#[derive(PartialEq, Eq, Hash)]
pub struct Bytecode {
    /// As the runtime would log it.
    pub name: String,
    pub file: String,
    /// In ascending order of their ends.
    pub lines: Vec<LineRun>,
}

/// A stretch of bytecode, from the end of the one before it.
#[derive(PartialEq, Eq, Hash)]
pub struct LineRun {
    pub end: u32,
    /// 0 if it has none.
    pub line: u32,
}

impl LineRun {
    /// The runs for rows of an offset and the line from there on. The offsets must not decrease.
    pub fn from_starts(rows: impl IntoIterator<Item = (u32, u32)>) -> Vec<Self> {
        let mut runs = Vec::new();
        let mut line = 0;
        for (start, next_line) in rows {
            runs.push(Self { end: start, line });
            line = next_line;
        }
        runs.push(Self { end: u32::MAX, line });
        runs
    }
}

impl Bytecode {
    fn of_logged(logged: &JitFunction) -> Self {
        let rows = logged.lines();
        Self {
            name: logged.name().into_owned(),
            file: rows.first().map(|row| row.file.to_string()).unwrap_or_default(),
            lines: LineRun::from_starts(rows.iter().map(|row| (row.offset, row.line))),
        }
    }
}

/// A function, with the frames that all stacks share.
pub(super) struct KnownFunction {
    bytecode: Rc<Bytecode>,
    interpreted: InterpretedFunction,
    /// The same function, for the samples in which the runtime's JIT has compiled it.
    compiled: OnceCell<InterpretedFunction>,
}

impl KnownFunction {
    /// The line at an offset, or 0.
    pub(super) fn line_at(&self, offset: u32) -> u32 {
        let lines = &self.bytecode.lines;
        lines.get(lines.partition_point(|run| run.end <= offset)).map_or(0, |run| run.line)
    }

    pub(super) fn interpreted_at(&self, line: u32) -> Rc<Location> {
        self.interpreted.at_line(line)
    }

    pub(super) fn compiled_at(&self, line: u32) -> Rc<Location> {
        self.compiled.get_or_init(|| self.interpreted.as_compiled()).at_line(line)
    }
}

/// A function, and where one process has its bytecode.
#[derive(Clone)]
pub(super) struct PlacedFunction {
    pub(super) function: Rc<KnownFunction>,
    /// Both are 0 if the walker does not tell.
    pub(super) start: u64,
    pub(super) size: u32,
}

struct Described {
    arrival: u64,
    /// The walker's message. It is decoded for the first sample that needs it, since only a sample tells for certain
    /// which process has sent it.
    message: Vec<u8>,
    decoded: Option<PlacedFunction>,
}

#[derive(Default)]
pub(super) struct KnownCode {
    described: FxHashMap<u64, Described>,
    logged: FxHashMap<ModuleId, Rc<KnownFunction>>,
    functions: Functions,
    label_names: LabelNames,
    swept_at: u64,
}

/// Each fork and each epoch describes a function again, under a new id. It stays one function.
#[derive(Default)]
struct Functions(FxHashMap<Rc<Bytecode>, Rc<KnownFunction>>);

impl Functions {
    fn intern(&mut self, bytecode: Bytecode, process: &dyn WalkedProcess) -> Rc<KnownFunction> {
        let function = self.0.entry(Rc::new(bytecode)).or_insert_with_key(|bytecode| {
            let lines = bytecode.lines.iter().map(|run| run.line);
            let interpreted =
                InterpretedFunction::new(&bytecode.name, &bytecode.file, lines, process.elf_machine());
            Rc::new(KnownFunction { bytecode: Rc::clone(bytecode), interpreted, compiled: OnceCell::new() })
        });
        Rc::clone(function)
    }
}

impl KnownCode {
    pub(super) fn add(&mut self, id: u64, message: &[u8], now: u64) {
        self.described.insert(id, Described { arrival: now, message: message.to_vec(), decoded: None });
    }

    pub(super) fn has(&self, id: u64) -> bool {
        self.described.contains_key(&id)
    }

    /// The function that a walker has described under this id.
    pub(super) fn described(&mut self, id: u64, process: &dyn WalkedProcess) -> Option<PlacedFunction> {
        let described = self.described.get_mut(&id)?;
        if described.decoded.is_none() {
            let message = std::mem::take(&mut described.message);
            let decoded = match WalkerMessage::parse(&message)? {
                WalkerMessage::Code(code) => {
                    let function = self.functions.intern(process.read_bytecode(&code)?, process);
                    PlacedFunction { function, start: code.header.start, size: code.header.size }
                }
                WalkerMessage::Label(label) => {
                    PlacedFunction { function: self.label(&label, process), start: 0, size: 0 }
                }
                _ => return None,
            };
            self.described.get_mut(&id)?.decoded = Some(decoded);
        }
        self.described.get(&id)?.decoded.clone()
    }

    /// A function without lines that stands for a label.
    pub(super) fn label(&mut self, label: &Label, process: &dyn WalkedProcess) -> Rc<KnownFunction> {
        let name = self.label_names.frame_name(label);
        self.functions.intern(Bytecode { name, file: String::new(), lines: Vec::new() }, process)
    }

    /// The function whose logged bytecode has this address.
    pub(super) fn logged_at(&mut self, address: u64, process: &dyn WalkedProcess) -> Option<PlacedFunction> {
        let Placement { function: logged, start, .. } = process.bytecode_at(address)?;
        if self.logged.len() >= MOST_LOGGED {
            self.logged.clear();
        }
        let entry = self.logged.entry(logged.id());
        let function = entry.or_insert_with(|| self.functions.intern(Bytecode::of_logged(&logged), process));
        Some(PlacedFunction { function: Rc::clone(function), start, size: logged.size })
    }

    /// Drops the descriptions that no walk from `time` on can refer to.
    pub(super) fn forget_old(&mut self, time: u64) {
        if time.saturating_sub(self.swept_at) > EPOCH {
            self.swept_at = time;
            self.described.retain(|_, described| time.saturating_sub(described.arrival) < EPOCH + EPOCH / 4);
            self.functions.0.retain(|_, function| Rc::strong_count(function) > 1);
        }
    }
}
