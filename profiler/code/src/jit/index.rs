//! Binds each load of a dump to its lines and its unwind tables.

use std::mem;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jitdump_format::{Entry, Load, Logging, Record};
use rustc_hash::FxHashMap;

use super::dump::DumpFile;
use super::function::Source;
use super::lines::{LineWitnesses, OffsetSpan};
use super::logged::{CodeSpan, Companions, Logged};
use super::{Change, CodeMove, Effect, Function, MAX_CODE_SIZE};
use crate::{Finding, Problem, Tally};

/// Further damage in one dump is only counted.
const MAX_DAMAGE_LISTED: usize = 20;

/// The last unwind record. LLVM writes one for a whole batch of loads.
struct Tables {
    offset: u64,
    owner: Option<CodeSpan>,
    /// The code that has been given them. A load inside it is a new function at an old address.
    given: Range<u64>,
}

/// A debug record that waits for its load.
#[derive(Clone, Copy)]
struct Lines {
    offset: u64,
    span: Option<OffsetSpan>,
}

pub(super) struct Indexer {
    pub(super) file: Arc<DumpFile>,
    /// The time of the first replay, if the dump starts with a waking.
    pub(super) replayed_at: Option<u64>,
    /// How many loads of machine code there have been.
    pub(super) function_count: u64,
    was_woken: bool,
    changes: Vec<Change>,
    /// By code address. The newest is kept apart, to save hashing.
    lines: FxHashMap<u64, Lines>,
    newest_lines: Option<(u64, Lines)>,
    /// By code address, the JITDebugInfo2 records that wait for their loads.
    inlines: FxHashMap<u64, u64>,
    witnesses: LineWitnesses,
    tables: Option<Tables>,
    damage: Vec<Finding>,
    unlisted_damage: Tally,
    too_large: Tally,
    unknown: Tally,
}

impl Indexer {
    pub(super) fn new(file: DumpFile) -> Self {
        let (changes, lines, witnesses, damage, unlisted_damage, too_large, unknown) = Default::default();
        let (file, newest_lines, tables) = (Arc::new(file), None, None);
        Self {
            file,
            replayed_at: None,
            function_count: 0,
            was_woken: false,
            changes,
            lines,
            newest_lines,
            inlines: FxHashMap::default(),
            witnesses,
            tables,
            damage,
            unlisted_damage,
            too_large,
            unknown,
        }
    }

    pub(super) fn reserve(&mut self, changes: usize) {
        self.changes.reserve(changes);
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    /// The entry lies `shift` bytes further on in the file than it says.
    #[inline(always)]
    pub(super) fn add(&mut self, entry: Result<Entry<'_>, jitdump_format::Error>, shift: u64) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => return self.add_damage(error, error.offset + shift),
        };
        let (offset, time) = (entry.offset + shift, entry.timestamp);
        match entry.record {
            Record::Load(load) if load.code.len() > MAX_CODE_SIZE => self.too_large.add(offset),
            Record::Load(load) => self.load(offset, time, &load),
            // Only stock perf needs shadows. In the dumps of 0.1.0 and 0.2.0, a shadow is a move that stays in place.
            Record::Shadow(_) => {}
            Record::Move(moved) if moved.old_code_addr == moved.new_code_addr => {}
            Record::Move(moved) | Record::Relocated(moved) => {
                let (from, to, code_index) = (moved.old_code_addr, moved.new_code_addr, moved.code_index);
                self.changes.push(Change {
                    time,
                    pid: moved.pid,
                    effect: Effect::Move(Box::new(CodeMove { from, to, code_index, offset })),
                });
            }
            Record::DebugInfo(info) => {
                let lines = Lines { offset, span: self.witnesses.span_of(&info) };
                self.lines.extend(self.newest_lines.replace((info.code_addr(), lines)));
            }
            Record::UnwindingInfo(info) => {
                self.tables =
                    (!info.eh_frame.is_empty()).then_some(Tables { offset, owner: None, given: 0..0 });
            }
            Record::InlineInfo(info) => drop(self.inlines.insert(info.code_addr(), offset)),
            Record::Freed(span) => self.mark(time, Effect::Free { start: span.address }),
            Record::Unmapped(span) => {
                self.mark(time, Effect::Unmap(span.address..span.address.saturating_add(span.size)));
            }
            Record::Logging(change) => {
                self.was_woken |= change == Logging::Woken;
                if change == Logging::Replaying && self.was_woken {
                    self.replayed_at.get_or_insert(time);
                }
                self.mark(time, Effect::Logging { change, offset });
            }
            Record::Close => {}
            _ => self.unknown.add(offset),
        }
    }

    fn mark(&mut self, time: u64, effect: Effect) {
        self.changes.push(Change { time, pid: self.file.header.pid, effect });
    }

    #[inline(always)]
    fn load(&mut self, offset: u64, time: u64, load: &Load<'_>) {
        let (start, size) = (load.code_addr, load.code.len() as u32);
        let code = start..start.saturating_add(size.into());
        let newest = self.newest_lines.take_if(|&mut (address, _)| address == start || address == 0);
        let lines = newest.map(|(_, lines)| lines).or_else(|| take(&mut self.lines, start));
        let mut companions = Companions {
            debug: lines.and_then(|lines| self.witnesses.hear(lines.offset, lines.span, &code)),
            inlines: take(&mut self.inlines, start).and_then(NonZeroU64::new),
            unwind: None,
            unwind_owner: None,
        };

        self.tables.take_if(|tables| code.start < tables.given.end && tables.given.start < code.end);
        if let Some(tables) = &mut self.tables {
            tables.given = if tables.given.is_empty() {
                code
            } else {
                tables.given.start.min(code.start)..tables.given.end.max(code.end)
            };
            companions.unwind = NonZeroU64::new(tables.offset);
            companions.unwind_owner = tables.owner;
            tables.owner.get_or_insert(CodeSpan { address: start, size });
        }
        let logged = Logged::new(offset, time, load, companions);
        self.function_count += u64::from(!logged.is_bytecode);
        let function = Function::new(size, Source::Dump(Arc::clone(&self.file), logged));
        self.changes.push(Change { time, pid: load.pid, effect: Effect::Load { start, function } });
    }

    fn add_damage(&mut self, error: jitdump_format::Error, offset: u64) {
        // The load that these tables were for may be among the lost bytes.
        self.tables = None;
        if self.damage.len() < MAX_DAMAGE_LISTED {
            self.damage.push(Finding::new(&self.file.path, offset, Problem::Damage(error)));
        } else {
            self.unlisted_damage.add(offset);
        }
    }

    pub(super) fn take_changes(&mut self, is_last: bool) -> Vec<Change> {
        if is_last {
            self.bind_late_lines();
        }
        self.file.line_bias.store(self.witnesses.bias(), Relaxed);
        mem::take(&mut self.changes)
    }

    /// Debug records that no later load took belong to the last earlier one at their address.
    fn bind_late_lines(&mut self) {
        self.lines.extend(self.newest_lines.take());
        for change in self.changes.iter_mut().rev() {
            if self.lines.is_empty() {
                break;
            } else if let Effect::Load { start, function } = &mut change.effect
                && let Some(lines) = self.lines.remove(start)
                && let Some(Function { size, source: Source::Dump(_, logged), .. }) = Arc::get_mut(function)
                && logged.companions().debug.is_none()
            {
                let code = *start..start.saturating_add((*size).into());
                logged.set_debug(self.witnesses.hear(lines.offset, lines.span, &code));
            }
        }
    }

    pub(super) fn take_findings(&mut self) -> Vec<Finding> {
        let path = &self.file.path;
        let counted = [
            mem::take(&mut self.unlisted_damage).finding(path, Problem::FurtherDamage),
            mem::take(&mut self.too_large).finding(path, Problem::TooLarge),
            mem::take(&mut self.unknown).finding(path, Problem::UnknownRecords),
            self.witnesses.first_biased().map(|offset| Finding::new(path, offset, Problem::LinesTooHigh)),
        ];
        self.damage.drain(..).chain(counted.into_iter().flatten()).collect()
    }
}

/// Most dumps leave these maps empty, and `remove` would hash the address even then.
#[inline]
fn take<T>(by_address: &mut FxHashMap<u64, T>, address: u64) -> Option<T> {
    if by_address.is_empty() { None } else { by_address.remove(&address) }
}
