//! One logged function. Little is kept of it until a sample needs more.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use jitdump_format::{DebugInfo, Dump, INTERPRETED, InlineInfo, Load, Record, UnwindingInfo};
use jitperf_genelf::ElfTarget;
use jitperf_unwind::{Arch, Rule};
use once_cell::race::OnceBox;

use super::dump::{DumpFile, RecordBytes};
use super::inlines::InlineRows;
use super::lines::LineRow;
use super::logged::Logged;
use super::rules::RuleTable;
use crate::text::{demangle, printable, printable_bytes};
use crate::{Detail, Module, ModuleId, Symbol};

/// A function that a dump or a perf map describes, or that an interpreter runs.
pub struct JitFunction {
    id: ModuleId,
    /// The size of the code, in bytes.
    pub size: u32,
    pub(super) source: FunctionSource,
    details: OnceBox<FunctionDetails>,
}

pub(super) enum FunctionSource {
    Dump(Arc<DumpFile>, Logged),
    PerfMap {
        name: Bytes,
        machine: u16,
    },
    /// A function without machine code. Each byte of its size stands for one of its lines.
    Interpreted(Box<InterpretedSource>),
}

#[derive(Clone)]
pub(super) struct InterpretedSource {
    name: Box<str>,
    pub(super) file: Box<str>,
    pub(super) lines: Box<[u32]>,
    machine: u16,
    /// Whether it stands for the function while a JIT's code runs it.
    is_compiled: bool,
}

/// Where a function's records are.
pub struct PlaceInDump<'a> {
    /// The dump's path.
    pub path: &'a Path,
    /// The offset of the load record.
    pub load: u64,
    /// The offset of the record with the unwind tables.
    pub unwind: Option<u64>,
}

/// How much a description of some code says. A greater value is better, and the first field counts most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Richness {
    name: bool,
    inlines: bool,
    lines: bool,
    rules: bool,
}

/// What is read or computed only once a sample needs it.
#[derive(Default)]
pub(super) struct FunctionDetails {
    records: Option<RecordBytes>,
    pub(super) rules: OnceLock<RuleTable>,
    pub(super) rows: OnceLock<Vec<LineRow>>,
    pub(super) inline_rows: OnceLock<Option<InlineRows>>,
}

/// A function's records, parsed.
pub(super) struct FunctionRecords<'a> {
    pub(super) load: Load<'a>,
    pub(super) debug: Option<DebugInfo<'a>>,
    pub(super) inlines: Option<InlineInfo<'a>>,
    pub(super) unwind: Option<UnwindingInfo<'a>>,
}

impl JitFunction {
    #[inline]
    pub(super) fn new(size: u32, source: FunctionSource) -> Arc<Self> {
        Arc::new(Self { id: ModuleId::fresh(), size, source, details: OnceBox::new() })
    }

    /// A function that an interpreter runs. Its offset `n` stands for `lines[n]`, where 0 means no line.
    pub fn interpreted(name: &str, file: &str, lines: &[u32], machine: u16) -> Arc<Self> {
        let source = InterpretedSource {
            name: printable(name).into(),
            file: printable(file).into(),
            lines: lines.into(),
            machine,
            is_compiled: false,
        };
        Self::new(lines.len() as u32, FunctionSource::Interpreted(Box::new(source)))
    }

    /// For a function that an interpreter runs, a twin that stands for its compiled code.
    pub fn as_compiled(self: &Arc<Self>) -> Arc<Self> {
        let FunctionSource::Interpreted(source) = &self.source else { return Arc::clone(self) };
        let source = InterpretedSource { is_compiled: true, ..(**source).clone() };
        Self::new(self.size, FunctionSource::Interpreted(Box::new(source)))
    }

    /// Whether an interpreter runs the function.
    pub fn is_interpreted(&self) -> bool {
        matches!(&self.source, FunctionSource::Interpreted(source) if !source.is_compiled)
    }

    pub(super) fn details(&self) -> &FunctionDetails {
        self.details.get_or_init(|| {
            let records = self.logged().and_then(|(dump, logged)| dump.records_of(logged));
            Box::new(FunctionDetails { records, ..FunctionDetails::default() })
        })
    }

    #[inline]
    pub(super) fn logged(&self) -> Option<(&DumpFile, &Logged)> {
        if let FunctionSource::Dump(dump, logged) = &self.source { Some((dump, logged)) } else { None }
    }

    pub(super) fn records(&self) -> Option<FunctionRecords<'_>> {
        let (_, logged) = self.logged()?;
        let RecordBytes { dump, load, companions } = self.details().records.as_ref()?;
        let dump = Dump::parse(dump).ok()?;
        // Another time means that a running process has overwritten the record.
        let entry = dump.record_at(*load).filter(|entry| entry.timestamp as u32 == logged.time)?;
        let Record::Load(load) = entry.record else { return None };
        let record_at = |offset: Option<NonZeroU64>| Some(dump.record_at(offset?.get())?.record);
        let debug = match record_at(companions.debug) {
            Some(Record::DebugInfo(info)) => Some(info),
            _ => None,
        };
        let inlines = match record_at(companions.inlines) {
            Some(Record::InlineInfo(info)) => Some(info),
            _ => None,
        };
        let unwind = match record_at(companions.unwind) {
            Some(Record::UnwindingInfo(info)) => Some(info),
            _ => None,
        };
        Some(FunctionRecords { load, debug, inlines, unwind })
    }

    /// The load record, if the function is from a dump.
    pub fn load(&self) -> Option<Load<'_>> {
        Some(self.records()?.load)
    }

    /// The number that the producer gave the function, if the function is from a dump.
    pub fn code_index(&self) -> Option<u64> {
        let (_, logged) = self.logged()?;
        Some(logged.code_index)
    }

    /// Where the function's records are, if it is from a dump.
    pub fn place_in_dump(&self) -> Option<PlaceInDump<'_>> {
        let (dump, logged) = self.logged()?;
        Some(PlaceInDump {
            path: &dump.path,
            load: logged.load,
            unwind: logged.companions().unwind.map(u64::from),
        })
    }

    /// Whether both functions are from the same dump.
    pub fn is_from_dump_of(&self, other: &Self) -> bool {
        match (self.logged(), other.logged()) {
            (Some((own_dump, _)), Some((other_dump, _))) => std::ptr::eq(own_dump, other_dump),
            _ => false,
        }
    }

    /// The name as it was logged, but safe to print.
    pub fn name(&self) -> Cow<'_, str> {
        let name = match &self.source {
            FunctionSource::Dump(..) => {
                self.load().map(|load| load.name.strip_prefix(INTERPRETED).unwrap_or(load.name))
            }
            FunctionSource::PerfMap { name, .. } => Some(&**name),
            FunctionSource::Interpreted(function) => Some(function.name.as_bytes()),
        };
        printable_bytes(name.filter(|name| !name.is_empty()).unwrap_or(b"[unnamed]"))
    }

    /// Whether the function has a real name, and not a placeholder.
    pub fn is_named(&self) -> bool {
        !crate::is_placeholder(&self.name())
    }

    /// Whether the logged bytes are an interpreter's data about a function, and not machine code.
    #[inline]
    pub fn is_bytecode(&self) -> bool {
        self.logged().is_some_and(|(_, logged)| logged.is_bytecode)
    }

    /// How much the producer has said about the function.
    pub fn richness(&self) -> Richness {
        Richness {
            name: self.is_named(),
            inlines: self.has_inlines(),
            lines: self.logged().is_some_and(|(_, logged)| logged.companions().debug.is_some()),
            rules: matches!(self.producer_rules(), Some(Ok(rules)) if !rules.rows().is_empty()),
        }
    }

    /// The machine code. A perf map holds no code, so its functions are all zeros.
    pub fn code(&self) -> Cow<'_, [u8]> {
        self.load().map_or_else(|| vec![0; self.size as usize].into(), |load| load.code.into())
    }

    /// The function's CPU, as ELF's `e_machine`.
    pub fn machine(&self) -> u16 {
        match &self.source {
            FunctionSource::Dump(dump, _) => dump.machine,
            FunctionSource::PerfMap { machine, .. } => *machine,
            FunctionSource::Interpreted(function) => function.machine,
        }
    }

    /// The CPU and the byte order for the function's ELF file.
    pub fn target(&self) -> ElfTarget {
        ElfTarget::new(self.machine(), self.logged().is_some_and(|(dump, _)| dump.is_big_endian()))
    }
}

impl Module for JitFunction {
    fn id(&self) -> ModuleId {
        self.id
    }

    fn rule_at(&self, arch: &Arch, offset: u64) -> Option<Rule> {
        if self.machine() != arch.cpu.elf_machine() {
            return None;
        }
        self.rule_table().at(offset as u32).cloned()
    }

    fn frames_at(&self, offset: u64, detail: Detail) -> Vec<Symbol> {
        let offset = offset as u32;
        let wants_lines = detail != Detail::Names;
        let mut frames = match self.inlined_frames_at(offset) {
            Some(frames) => frames,
            None if wants_lines => vec![Symbol { source: self.line_at(offset), ..Symbol::default() }],
            None => vec![Symbol::default()],
        };
        // The outermost frame has the name under which the function was logged.
        let outermost = frames.pop().unwrap_or_default();
        frames.push(Symbol { function: Some(demangle(&self.name()).into()), ..outermost });
        if !wants_lines {
            for frame in &mut frames {
                frame.source = None;
            }
        }
        frames
    }

    fn raw_name_at(&self, _: u64) -> Option<Cow<'_, str>> {
        Some(self.name())
    }

    fn code_around(&self, _: u64) -> Option<(u64, &[u8])> {
        if self.is_bytecode() {
            return None;
        }
        Some((0, self.load()?.code))
    }
}
