//! Finds what is known of the instructions that have no position, as all of integer arithmetic has none.
//!
//! Dart gives such an instruction the inlined calls of the one above it, so a getter would get the time of the
//! division after it. It keeps only the calls that the nearest instructions with a position, before and after it in
//! the flow of control, have in common.

use std::collections::BTreeMap;

use super::{DartCode, Place};

/// The blocks of the function that is being listed, and the jumps between them.
#[derive(Default)]
pub(super) struct Flow {
    /// By number, their addresses.
    blocks: BTreeMap<u32, usize>,
    /// From an instruction's address to a block's number.
    jumps: Vec<(usize, u32)>,
    last_address: usize,
    /// Comments come before the instructions that they are about.
    beginning: Vec<u32>,
    targets: Vec<u32>,
}

impl Flow {
    pub(super) fn instruction(&mut self, address: usize) {
        self.last_address = address;
        self.blocks.extend(self.beginning.drain(..).map(|block| (block, address)));
    }

    /// Such as `B5`, `ParallelMove rax <- rcx goto:32 B5` or `Branch if … goto (3, 4)`.
    pub(super) fn comment(&mut self, text: &str) {
        let number = |text: &str| text.trim_start_matches([' ', 'B']).parse::<u32>().ok();
        self.jumps.extend(self.targets.drain(..).map(|block| (self.last_address, block)));
        if let Some((_, rest)) = text.rsplit_once("goto") {
            self.targets.extend(rest.split([' ', '(', ',', ')']).filter_map(number));
        } else {
            self.beginning.extend(text.strip_prefix('B').and_then(number));
        }
    }

    /// Between the indices of rows.
    fn edges(&self, code: &DartCode) -> Vec<[usize; 2]> {
        let row_at = |address: usize| {
            let offset = address.checked_sub(code.address)?;
            code.rows.partition_point(|row| row.0 as usize <= offset).checked_sub(1)
        };
        let jump = |&(from, to): &(usize, u32)| Some([row_at(from)?, row_at(*self.blocks.get(&to)?)?]);
        let mut edges: Vec<_> = self.jumps.iter().filter_map(jump).collect();
        let mut falls_through = vec![true; code.rows.len()];
        edges.iter().for_each(|&[from, _]| falls_through[from] = false);
        for &address in self.blocks.values() {
            let last = row_at(address.saturating_sub(1)).filter(|&row| Some(row) != row_at(address));
            last.into_iter().for_each(|row| falls_through[row] = false);
        }
        edges.extend((1..code.rows.len()).filter(|row| falls_through[row - 1]).map(|row| [row - 1, row]));
        edges
    }

    pub(super) fn settle(&self, code: &mut DartCode) {
        let is_placed = |row: usize| code.rows[row].1.last().is_some_and(|place| place.1.is_some());
        let mut edges = self.edges(code);
        let [before, after] = [0, 1].map(|side| {
            edges.sort_unstable_by_key(|edge| edge[side]);
            let mut pending: Vec<_> = (0..code.rows.len()).filter(|&row| is_placed(row)).collect();
            let mut known = vec![None; code.rows.len()];
            pending.iter().for_each(|&row| known[row] = Some(code.rows[row].1.clone()));
            while let Some(row) = pending.pop() {
                let own = edges[edges.partition_point(|edge| edge[side] < row)..].iter();
                for next in own.take_while(|edge| edge[side] == row).map(|edge| edge[1 - side]) {
                    let mut carried = known[row].clone();
                    // Between a loop's test and itself lie the lines of its body.
                    if let Some(last) = carried.as_mut().and_then(|stack| stack.last_mut()) {
                        last.1 = last.1.filter(|_| next.abs_diff(row) == 1);
                    }
                    let shared = code.in_common(&known[next], &carried);
                    if !is_placed(next) && shared != known[next] {
                        known[next] = shared;
                        pending.push(next);
                    }
                }
            }
            known
        });
        for (row, (before, after)) in before.iter().zip(&after).enumerate() {
            // The function's own start and end are beside whatever lacks a neighbour.
            let shared = code.in_common(before, after).filter(|_| before.is_some() && after.is_some());
            code.rows[row].1 = shared.unwrap_or_else(|| vec![(0, None)]);
        }
    }
}

impl DartCode {
    /// The calls that two stacks share, and the last function's line if they share that too.
    fn in_common(&self, one: &Option<Vec<Place>>, other: &Option<Vec<Place>>) -> Option<Vec<Place>> {
        let (Some(one), Some(other)) = (one, other) else { return one.clone().or_else(|| other.clone()) };
        let same = one.iter().zip(other).take_while(|(one, other)| one == other).count();
        let last = one.get(same).zip(other.get(same)).filter(|(one, other)| one.0 == other.0);
        let last = last.map(|(one, other)| {
            (one.0, one.1.filter(|_| self.line_and_column(*one).0 == self.line_and_column(*other).0))
        });
        Some(one[..same].iter().copied().chain(last).collect())
    }
}
