//! Works out which of a dump's records still matter.

use std::collections::BTreeMap;
use std::ops::Range;

use jitdump_format::{Entry, Logging, Move, Record};

use crate::platform::footprint::Footprint;

/// Something to write into the next dump.
pub(super) enum Kept {
    /// Records that are copied as they are.
    Records(Range<u64>),
    /// The records of a function that has moved. They become those of a load at the last move's place and time,
    /// since other code may lie where it was.
    Relocated { records: Range<u64>, distance: u64, time: u64 },
    /// All the moves of a function that was inherited, as one.
    InheritedMove { moved: Box<Move>, time: u64 },
}

struct Function {
    index: u64,
    size: u64,
    /// Where the record lies that put it at its address.
    placed_at: u64,
    kept: Kept,
}

/// A function lives until it is freed or unmapped, or other code is put over its first byte.
pub(super) struct Live<'a> {
    by_address: BTreeMap<u64, Function>,
    /// The last mark of each kind, which tells whether a load lies before a gap.
    marks: Vec<(Logging, u64)>,
    /// Where the records start that wait for their load.
    group_start: Option<u64>,
    inherited: &'a Footprint,
    /// From start to end, the stretches near inherited code that any record has touched.
    touched: BTreeMap<u64, u64>,
}

impl<'a> Live<'a> {
    pub(super) fn new(inherited: &'a Footprint) -> Self {
        let (by_address, marks, touched) = Default::default();
        Self { by_address, marks, group_start: None, inherited, touched }
    }

    /// Takes in the next record.
    pub(super) fn apply(&mut self, entry: &Entry<'_>) {
        let offset = entry.offset;
        let (start, end) = (self.group_start.take().unwrap_or(offset), offset + u64::from(entry.size));
        match entry.record {
            Record::Load(load) => {
                let (index, size) = (load.code_index, load.code.len() as u64);
                let kept = Kept::Records(start..end);
                self.place(load.code_addr, Function { index, size, placed_at: offset, kept });
            }
            Record::Relocated(moved) => self.moved(offset, moved, entry.timestamp),
            Record::Freed(span) | Record::Unmapped(span) => {
                self.clear(span.address..span.address + span.size)
            }
            Record::Logging(change) => {
                self.marks.retain(|&(other, _)| other != change);
                self.marks.push((change, offset));
            }
            _ => self.group_start = Some(start),
        }
    }

    fn moved(&mut self, offset: u64, moved: Move, time: u64) {
        let Move { old_code_addr: from, new_code_addr: to, code_size: size, code_index: index, .. } = moved;
        let further = to.wrapping_sub(from);
        // A compacting collector may have logged the move of other code into the old place already.
        let is_there = self.by_address.get(&from).is_some_and(|function| function.index == index);
        let function = if is_there { self.by_address.remove(&from) } else { None };
        let kept = match function.map(|function| function.kept) {
            Some(Kept::Records(records)) => Kept::Relocated { records, distance: further, time },
            Some(Kept::Relocated { records, distance, .. }) => {
                Kept::Relocated { records, distance: distance.wrapping_add(further), time }
            }
            Some(Kept::InheritedMove { moved: first, .. }) => Kept::InheritedMove {
                moved: Box::new(Move { old_code_addr: first.old_code_addr, ..moved }),
                time,
            },
            None => Kept::InheritedMove { moved: Box::new(moved), time },
        };
        self.touch(from..from + size);
        self.place(to, Function { index, size, placed_at: offset, kept });
    }

    fn place(&mut self, address: u64, function: Function) {
        self.clear(address..address + function.size);
        self.by_address.insert(address, function);
    }

    fn clear(&mut self, range: Range<u64>) {
        while let Some((&dead, _)) = self.by_address.range(range.clone()).next() {
            self.by_address.remove(&dead);
        }
        self.touch(range);
    }

    fn touch(&mut self, mut range: Range<u64>) {
        if !self.inherited.overlaps(&range) {
            return;
        }
        while let Some((&start, &end)) =
            self.touched.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.touched.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.touched.insert(range.start, range.end);
    }

    /// Where code may have been inherited, and is gone. With nothing said, its name would come back.
    pub(super) fn graves(&self) -> impl Iterator<Item = Range<u64>> {
        self.touched.iter().flat_map(|(&start, &end)| {
            let code = self
                .by_address
                .range(start..end)
                .map(|(&address, function)| address..address + function.size);
            let gaps = code.chain(std::iter::once(end..end)).scan(start, |from, code| {
                let gap = *from..code.start;
                *from = code.end.max(*from);
                Some(gap)
            });
            gaps.filter(|gap| !gap.is_empty())
        })
    }

    /// How many bytes it all takes.
    pub(super) fn size(&self) -> u64 {
        let functions = self.by_address.values().map(|function| match &function.kept {
            Kept::Records(records) | Kept::Relocated { records, .. } => records.end - records.start,
            Kept::InheritedMove { .. } => Move::MARK_SIZE as u64,
        });
        functions.sum::<u64>() + ((self.marks.len() + self.graves().count()) * Logging::SIZE) as u64
    }

    /// Calls `copy` for each function and mark, in the order of their times.
    pub(super) fn in_order<E>(
        &self,
        no_memory: E,
        mut copy: impl FnMut(&Kept) -> Result<(), E>,
    ) -> Result<(), E> {
        let marks: Vec<_> =
            self.marks.iter().map(|&(_, at)| (at, Kept::Records(at..at + Logging::SIZE as u64))).collect();
        let mut all = Vec::new();
        all.try_reserve_exact(self.by_address.len() + marks.len()).map_err(|_| no_memory)?;
        all.extend(self.by_address.values().map(|function| (function.placed_at, &function.kept)));
        all.extend(marks.iter().map(|(at, kept)| (*at, kept)));
        all.sort_unstable_by_key(|&(at, _)| at);
        all.into_iter().try_for_each(|(_, kept)| copy(kept))
    }
}
