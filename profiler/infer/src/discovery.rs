//! Finds where the instructions are, in code that may have data among them.

use std::collections::VecDeque;

use crate::instruction::{Decode, Effect, Flow, Instruction};

struct Discovery<'a> {
    code: &'a [u8],
    instructions: Vec<Instruction>,
    effects: Vec<Effect>,
    /// The bytes that belong to an instruction.
    taken: Vec<bool>,
    /// Where instructions are likely to start, the likeliest first.
    pending: VecDeque<u32>,
    /// The place whose address was taken last.
    table: Option<u32>,
}

/// Instructions that cover all of `code`, in order, and their effects.
///
/// Jumps are followed first, then returns from calls, and last what is left is swept. So data cannot put the
/// decoder out of step with code that is known to run.
pub(crate) fn discover(
    decoder: &mut dyn Decode,
    code: &[u8],
    alignment: u32,
) -> (Vec<Instruction>, Vec<Effect>) {
    let (taken, pending) = (vec![false; code.len()], VecDeque::from([0]));
    let mut found =
        Discovery { code, instructions: Vec::new(), effects: Vec::new(), taken, pending, table: None };
    while let Some(start) = found.pending.pop_front() {
        if let Some((end, flow)) = (start % alignment == 0).then(|| found.decode(decoder, start)).flatten() {
            found.follow(end, flow);
        }
    }
    for start in (0..code.len() as u32).step_by(alignment as usize) {
        found.decode(decoder, start);
    }
    found.instructions.sort_unstable_by_key(|instruction| instruction.bytes.start);
    (found.instructions, found.effects)
}

impl Discovery<'_> {
    /// Adds the instruction at `start` if its first byte is free, and returns its end and its flow.
    fn decode(&mut self, decoder: &mut dyn Decode, start: u32) -> Option<(u32, Flow)> {
        self.taken.get(start as usize).filter(|taken| !**taken)?;
        let first_effect = self.effects.len();
        let (mut length, mut flow) = decoder.decode(start, &mut self.effects);
        if !self.is_free(start, length) {
            (length, flow) = (1, Flow::Invalid);
            self.effects.truncate(first_effect);
        }
        if let [Effect::CodeAddress { offset, .. }] = self.effects[first_effect..] {
            self.table = Some(offset);
        }
        self.add(start, length, flow, first_effect);
        Some((start + length, flow))
    }

    fn is_free(&self, start: u32, length: u32) -> bool {
        let bytes = self.taken.get(start as usize..).and_then(|rest| rest.get(..length as usize));
        bytes.is_some_and(|taken| !taken.contains(&true))
    }

    fn add(&mut self, start: u32, length: u32, flow: Flow, first_effect: usize) {
        self.taken[start as usize..][..length as usize].fill(true);
        let effects = first_effect as u32..self.effects.len() as u32;
        self.instructions.push(Instruction { bytes: start..start + length, flow, effects });
    }

    fn follow(&mut self, end: u32, flow: Flow) {
        if let Some(target) = flow.target() {
            self.pending.push_front(target);
        }
        match flow {
            Flow::Next | Flow::Padding | Flow::Branch { .. } => self.pending.push_front(end),
            Flow::Call(_) => self.pending.push_back(end),
            Flow::JumpThrough(_) if self.table == Some(end) => self.skip_jump_table(end),
            _ => {}
        }
    }

    /// Cranelift and others put a table of 32-bit offsets from itself right after the jump that uses it.
    fn skip_jump_table(&mut self, table: u32) {
        let (mut entry, mut first_case) = (table, u32::MAX);
        while entry < first_case && self.is_free(entry, 4) {
            let offset =
                self.code[entry as usize..].first_chunk().map_or(0, |bytes| i32::from_le_bytes(*bytes));
            let is_case =
                |case: &u32| !(table..entry + 4).contains(case) && (*case as usize) < self.code.len();
            let Some(case) = table.checked_add_signed(offset).filter(is_case) else { break };
            if case > table {
                first_case = first_case.min(case);
            }
            self.add(entry, 4, Flow::Invalid, self.effects.len());
            self.pending.push_back(case);
            entry += 4;
        }
    }
}
