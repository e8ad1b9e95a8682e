//! One logged function. Little is kept of it until a sample needs more.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use jitdump_format::{DebugInfo, Dump, INTERPRETED, InlineInfo, Load, Record, UnwindingInfo};
use jitperf_genelf::ElfTarget;
use jitperf_unwind::{Arch, Rule};
use once_cell::race::OnceBox;

use super::dump::{DumpFile, RecordBytes};
use super::inlines::InlineRows;
use super::lines::Row;
use super::logged::Logged;
use super::rules::RuleTable;
use crate::text::{demangle, printable, printable_bytes};
use crate::{Detail, Module, ModuleId, Symbol};

pub struct Function {
    id: ModuleId,
    pub size: u32,
    pub(super) source: Source,
    details: OnceBox<Details>,
}

pub(super) enum Source {
    Dump(Arc<DumpFile>, Logged),
    PerfMap {
        name: Bytes,
        machine: u16,
    },
    /// It has no machine code. A byte stands for each of its lines.
    Interpreted(Box<Interpreted>),
}

pub(super) struct Interpreted {
    name: Box<str>,
    pub(super) file: Box<str>,
    pub(super) lines: Box<[u32]>,
    machine: u16,
}

/// How much a description of some code says. The greater one is the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Richness {
    name: bool,
    inlines: bool,
    lines: bool,
    rules: bool,
}

#[derive(Default)]
pub(super) struct Details {
    records: Option<RecordBytes>,
    pub(super) rules: OnceLock<RuleTable>,
    pub(super) rows: OnceLock<Vec<Row>>,
    pub(super) inline_rows: OnceLock<Option<InlineRows>>,
}

pub(super) struct Records<'a> {
    pub(super) load: Load<'a>,
    pub(super) debug: Option<DebugInfo<'a>>,
    pub(super) inlines: Option<InlineInfo<'a>>,
    pub(super) unwind: Option<UnwindingInfo<'a>>,
}

impl Function {
    #[inline]
    pub(super) fn new(size: u32, source: Source) -> Arc<Self> {
        Arc::new(Self { id: ModuleId::fresh(), size, source, details: OnceBox::new() })
    }

    /// A function that an interpreter runs. Its offset `n` stands for `lines[n]`, and a line 0 for none.
    pub fn interpreted(name: &str, file: &str, lines: &[u32], machine: u16) -> Arc<Self> {
        let (name, file) = (printable(name).into(), printable(file).into());
        let source = Interpreted { name, file, lines: lines.into(), machine };
        Self::new(lines.len() as u32, Source::Interpreted(Box::new(source)))
    }

    pub(super) fn details(&self) -> &Details {
        self.details.get_or_init(|| {
            let records = self.logged().and_then(|(dump, logged)| dump.records_of(logged));
            Box::new(Details { records, ..Details::default() })
        })
    }

    #[inline]
    pub(super) fn logged(&self) -> Option<(&DumpFile, &Logged)> {
        if let Source::Dump(dump, logged) = &self.source { Some((dump, logged)) } else { None }
    }

    pub(super) fn records(&self) -> Option<Records<'_>> {
        let (_, logged) = self.logged()?;
        let RecordBytes { dump, load, companions } = self.details().records.as_ref()?;
        let dump = Dump::parse(dump).ok()?;
        let at = |offset: Option<std::num::NonZeroU64>| Some(dump.record_at(offset?.get())?.record);
        let entry = dump.record_at(*load).filter(|entry| entry.timestamp as u32 == logged.time)?;
        let Record::Load(load) = entry.record else { return None };
        let debug = if let Some(Record::DebugInfo(info)) = at(companions.debug) { Some(info) } else { None };
        let unwind =
            if let Some(Record::UnwindingInfo(info)) = at(companions.unwind) { Some(info) } else { None };
        let inlines =
            if let Some(Record::InlineInfo(info)) = at(companions.inlines) { Some(info) } else { None };
        Some(Records { load, debug, inlines, unwind })
    }

    /// Its load record, if it is from a dump.
    pub fn load(&self) -> Option<Load<'_>> {
        Some(self.records()?.load)
    }

    /// The number that its producer gave it.
    pub fn code_index(&self) -> Option<u64> {
        Some(self.logged()?.1.code_index)
    }

    /// The dump that it is from, and where its load and its unwind tables are there.
    pub fn place_in_dump(&self) -> Option<(&Path, u64, Option<u64>)> {
        let (dump, logged) = self.logged()?;
        Some((&dump.path, logged.load, logged.companions().unwind.map(u64::from)))
    }

    pub fn is_from_dump_of(&self, other: &Self) -> bool {
        self.logged().zip(other.logged()).is_some_and(|(own, other)| std::ptr::eq(own.0, other.0))
    }

    /// As it was logged, made printable.
    pub fn name(&self) -> Cow<'_, str> {
        let name = match &self.source {
            Source::Dump(..) => {
                self.load().map(|load| load.name.strip_prefix(INTERPRETED).unwrap_or(load.name))
            }
            Source::PerfMap { name, .. } => Some(&**name),
            Source::Interpreted(function) => Some(function.name.as_bytes()),
        };
        printable_bytes(name.filter(|name| !name.is_empty()).unwrap_or(b"[unnamed]"))
    }

    /// Whether it has a name of its own.
    pub fn is_named(&self) -> bool {
        !crate::is_placeholder(&self.name())
    }

    /// Whether it is an interpreter's data about a function, and no machine code.
    #[inline]
    pub fn is_bytecode(&self) -> bool {
        self.logged().is_some_and(|(_, logged)| logged.is_bytecode)
    }

    pub fn richness(&self) -> Richness {
        let logged = self.logged().map(|(_, logged)| logged);
        Richness {
            name: self.is_named(),
            inlines: self.has_inlines(),
            lines: logged.is_some_and(|logged| logged.companions().debug.is_some()),
            rules: self.producer_rules().is_some_and(|rules| rules.is_ok_and(|it| !it.rows().is_empty())),
        }
    }

    /// A perf map holds no code, so its functions are all zeros.
    pub fn code(&self) -> Cow<'_, [u8]> {
        self.load().map_or_else(|| vec![0; self.size as usize].into(), |load| load.code.into())
    }

    /// ELF's number for its CPU.
    pub fn machine(&self) -> u16 {
        match &self.source {
            Source::Dump(dump, _) => dump.machine,
            Source::PerfMap { machine, .. } => *machine,
            Source::Interpreted(function) => function.machine,
        }
    }

    pub fn target(&self) -> ElfTarget {
        ElfTarget::new(self.machine(), self.logged().is_some_and(|(dump, _)| dump.big_endian))
    }
}

impl Module for Function {
    fn id(&self) -> ModuleId {
        self.id
    }

    fn rule_at(&self, arch: &Arch, offset: u64) -> Option<Rule> {
        (self.machine() == arch.cpu.elf_machine()).then(|| self.rule_table().at(offset as u32).cloned())?
    }

    fn frames_at(&self, offset: u64, detail: Detail) -> Vec<Symbol> {
        let (has_lines, offset) = (detail != Detail::Names, offset as u32);
        let line = || has_lines.then(|| self.line_at(offset)).flatten();
        let mut frames = self
            .inlined_frames_at(offset)
            .unwrap_or_else(|| vec![Symbol { source: line(), ..Symbol::default() }]);
        let own = frames.pop().unwrap_or_default();
        frames.push(Symbol { function: Some(demangle(&self.name()).into()), ..own });
        if !has_lines {
            frames.iter_mut().for_each(|frame| frame.source = None);
        }
        frames
    }

    fn raw_name_at(&self, _: u64) -> Option<Cow<'_, str>> {
        Some(self.name())
    }

    fn code_around(&self, _: u64) -> Option<(u64, &[u8])> {
        self.load().filter(|_| !self.is_bytecode()).map(|load| (0, load.code))
    }
}
