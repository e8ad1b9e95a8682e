//! Binds each load of a dump to its lines and its unwind tables.

use std::mem;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jitdump_format::{Entry, Load, Logging, Record};
use rustc_hash::FxHashMap;

use super::dump::DumpFile;
use super::function::FunctionSource;
use super::line_bias::{BiasDetector, LineAddresses};
use super::logged::{CodeSpan, Companions, Logged};
use super::{Change, CodeMove, Effect, JitFunction, MAX_CODE_SIZE};
use crate::{Finding, Occurrences, Problem};

/// Further damage in one dump is only counted.
const MAX_DAMAGE_LISTED: usize = 20;

/// The last unwind record. LLVM writes a single record for a whole batch of loads.
struct UnwindRecord {
    offset: u64,
    /// The first function that was loaded after the record.
    owner: Option<CodeSpan>,
    /// The span of all code that uses the record so far. A load inside the span is a new function at an old address,
    /// which the record does not describe.
    users: Range<u64>,
}

/// A debug record that waits for its load.
#[derive(Clone, Copy)]
struct DebugRecord {
    offset: u64,
    addresses: Option<LineAddresses>,
}

impl DebugRecord {
    /// Lets the detector count this record, now that its function is known to be at `code`. Returns the record's offset.
    #[inline]
    fn bind(self, code: &Range<u64>, bias_detector: &mut BiasDetector) -> Option<NonZeroU64> {
        if let Some(addresses) = self.addresses {
            bias_detector.count(self.offset, addresses, code);
        }
        NonZeroU64::new(self.offset)
    }
}

/// Turns a dump's records into changes, one record at a time.
pub(super) struct Indexer {
    pub(super) file: Arc<DumpFile>,
    /// The time of the first replay, if the dump starts with a waking.
    pub(super) replayed_at: Option<u64>,
    /// How many loads of machine code there have been.
    pub(super) function_count: u64,
    was_woken: bool,
    changes: Vec<Change>,
    /// By code address, the debug records that wait for their loads.
    lines: FxHashMap<u64, DebugRecord>,
    /// The newest such record, with its code address. Its load usually comes next, so this saves hashing.
    newest_lines: Option<(u64, DebugRecord)>,
    /// By code address, the JITDebugInfo2 records that wait for their loads.
    inlines: FxHashMap<u64, u64>,
    bias_detector: BiasDetector,
    tables: Option<UnwindRecord>,
    damage: Vec<Finding>,
    unlisted_damage: Occurrences,
    too_large: Occurrences,
    unknown: Occurrences,
}

impl Indexer {
    pub(super) fn new(file: DumpFile) -> Self {
        Self {
            file: Arc::new(file),
            replayed_at: None,
            function_count: 0,
            was_woken: false,
            changes: Vec::new(),
            lines: FxHashMap::default(),
            newest_lines: None,
            inlines: FxHashMap::default(),
            bias_detector: BiasDetector::default(),
            tables: None,
            damage: Vec::new(),
            unlisted_damage: Occurrences::default(),
            too_large: Occurrences::default(),
            unknown: Occurrences::default(),
        }
    }

    pub(super) fn reserve(&mut self, changes: usize) {
        self.changes.reserve(changes);
    }

    /// How many changes have not been taken yet.
    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    /// Adds a record, or the damage in its place. Its offset in the file is `shift` more than the offset in `entry`.
    #[inline(always)]
    pub(super) fn add(&mut self, entry: Result<Entry<'_>, jitdump_format::Error>, shift: u64) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                self.add_damage(error, error.offset + shift);
                return;
            }
        };
        let offset = entry.offset + shift;
        let time = entry.timestamp;
        match entry.record {
            Record::Load(load) if load.code.len() > MAX_CODE_SIZE => self.too_large.add(offset),
            Record::Load(load) => self.load(offset, time, &load),
            // Only stock perf needs shadows. In the dumps of 0.1.0 and 0.2.0, a shadow is a move that stays in place.
            Record::Shadow(_) => {}
            Record::Move(moved) if moved.old_code_addr == moved.new_code_addr => {}
            Record::Move(moved) | Record::Relocated(moved) => {
                let effect = Effect::Move(Box::new(CodeMove {
                    from: moved.old_code_addr,
                    to: moved.new_code_addr,
                    code_index: moved.code_index,
                    offset,
                }));
                self.changes.push(Change { time, pid: moved.pid, effect });
            }
            Record::DebugInfo(info) => {
                let lines = DebugRecord { offset, addresses: self.bias_detector.addresses_in(&info) };
                self.move_newest_lines_to_map();
                self.newest_lines = Some((info.code_addr(), lines));
            }
            Record::UnwindingInfo(info) if info.eh_frame.is_empty() => self.tables = None,
            Record::UnwindingInfo(_) => self.tables = Some(UnwindRecord { offset, owner: None, users: 0..0 }),
            Record::InlineInfo(info) => {
                self.inlines.insert(info.code_addr(), offset);
            }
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

    #[inline]
    fn move_newest_lines_to_map(&mut self) {
        if let Some((address, lines)) = self.newest_lines.take() {
            self.lines.insert(address, lines);
        }
    }

    /// Adds the change of a record that names no process of its own.
    fn mark(&mut self, time: u64, effect: Effect) {
        self.changes.push(Change { time, pid: self.file.header.pid, effect });
    }

    #[inline(always)]
    fn load(&mut self, offset: u64, time: u64, load: &Load<'_>) {
        let start = load.code_addr;
        let size = load.code.len() as u32;
        let code = start..start.saturating_add(size.into());
        // A debug record with the address 0 belongs to the next load.
        let newest = self.newest_lines.take_if(|&mut (address, _)| address == start || address == 0);
        let lines = newest.map(|(_, lines)| lines).or_else(|| take(&mut self.lines, start));
        let mut companions = Companions {
            debug: lines.and_then(|lines| lines.bind(&code, &mut self.bias_detector)),
            inlines: take(&mut self.inlines, start).and_then(NonZeroU64::new),
            unwind: None,
            unwind_owner: None,
        };

        if let Some(tables) = &self.tables
            && code.start < tables.users.end
            && tables.users.start < code.end
        {
            self.tables = None;
        }
        if let Some(tables) = &mut self.tables {
            tables.users = if tables.users.is_empty() {
                code
            } else {
                tables.users.start.min(code.start)..tables.users.end.max(code.end)
            };
            companions.unwind = NonZeroU64::new(tables.offset);
            companions.unwind_owner = tables.owner;
            tables.owner.get_or_insert(CodeSpan { address: start, size });
        }
        let logged = Logged::new(offset, time, load, companions);
        self.function_count += u64::from(!logged.is_bytecode);
        let function = JitFunction::new(size, FunctionSource::Dump(Arc::clone(&self.file), logged));
        self.changes.push(Change { time, pid: load.pid, effect: Effect::Load { start, function } });
    }

    fn add_damage(&mut self, error: jitdump_format::Error, offset: u64) {
        // The load that the last unwind record was for may be among the lost bytes.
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
        self.file.line_bias.store(self.bias_detector.bias(), Relaxed);
        mem::take(&mut self.changes)
    }

    /// A debug record that no later load has taken belongs to the last earlier load at its address.
    fn bind_late_lines(&mut self) {
        self.move_newest_lines_to_map();
        for change in self.changes.iter_mut().rev() {
            if self.lines.is_empty() {
                break;
            }
            if let Effect::Load { start, function } = &mut change.effect
                && let Some(lines) = self.lines.remove(start)
                && let Some(JitFunction { size, source: FunctionSource::Dump(_, logged), .. }) =
                    Arc::get_mut(function)
                && logged.companions().debug.is_none()
            {
                let code = *start..start.saturating_add((*size).into());
                logged.set_debug(lines.bind(&code, &mut self.bias_detector));
            }
        }
    }

    pub(super) fn take_findings(&mut self) -> Vec<Finding> {
        let path = &self.file.path;
        let counted = [
            mem::take(&mut self.unlisted_damage).finding(path, Problem::FurtherDamage),
            mem::take(&mut self.too_large).finding(path, Problem::TooLarge),
            mem::take(&mut self.unknown).finding(path, Problem::UnknownRecords),
            self.bias_detector
                .first_biased_record()
                .map(|offset| Finding::new(path, offset, Problem::LinesTooHigh)),
        ];
        self.damage.drain(..).chain(counted.into_iter().flatten()).collect()
    }
}

/// Most dumps leave these maps empty, and `remove` would hash the address even then.
#[inline]
fn take<T>(by_address: &mut FxHashMap<u64, T>, address: u64) -> Option<T> {
    if by_address.is_empty() { None } else { by_address.remove(&address) }
}
