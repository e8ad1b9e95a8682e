//! Finds where the instructions are, in code that may have data among them.

use std::collections::VecDeque;

use crate::instruction::{Decode, Decoded, Flow, Instruction, InstructionEffect};

/// Instructions that cover all of the code, in order of offset, and their effects.
pub(crate) struct Disassembly {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) effects: Vec<InstructionEffect>,
}

struct Discovery<'a> {
    code: &'a [u8],
    instructions: Vec<Instruction>,
    effects: Vec<InstructionEffect>,
    /// For each byte, whether it belongs to an instruction yet.
    taken: Vec<bool>,
    /// Where instructions are likely to start, the likeliest first.
    pending: VecDeque<u32>,
    /// The offset whose address the code took most recently. A jump table may start there.
    possible_table: Option<u32>,
}

/// Decodes all of `code`.
///
/// Jumps are followed first, then returns from calls, and last the remaining bytes are decoded in order. So data
/// cannot put the decoder out of step with code that is known to run.
pub(crate) fn discover(decoder: &mut dyn Decode, code: &[u8], alignment: u32) -> Disassembly {
    let mut discovery = Discovery {
        code,
        instructions: Vec::new(),
        effects: Vec::new(),
        taken: vec![false; code.len()],
        pending: VecDeque::from([0]),
        possible_table: None,
    };
    while let Some(start) = discovery.pending.pop_front() {
        if start % alignment == 0 && discovery.is_free(start, 1) {
            let decoded = discovery.decode(decoder, start);
            discovery.queue_successors(start + decoded.size, decoded.flow);
        }
    }
    for start in (0..code.len() as u32).step_by(alignment as usize) {
        if !discovery.taken[start as usize] {
            discovery.decode(decoder, start);
        }
    }
    discovery.instructions.sort_unstable_by_key(|instruction| instruction.bytes.start);
    Disassembly { instructions: discovery.instructions, effects: discovery.effects }
}

impl Discovery<'_> {
    /// Adds the instruction at `start`, which must be a free byte. If the instruction would overlap another, only
    /// that byte is added, as invalid.
    fn decode(&mut self, decoder: &mut dyn Decode, start: u32) -> Decoded {
        let first_effect = self.effects.len();
        let mut decoded = decoder.decode(start, &mut self.effects);
        if !self.is_free(start, decoded.size) {
            decoded = Decoded::INVALID_BYTE;
            self.effects.truncate(first_effect);
        }
        if let [InstructionEffect::CodeAddress { offset, .. }] = self.effects[first_effect..] {
            self.possible_table = Some(offset);
        }
        self.add(start, decoded.size, decoded.flow, first_effect);
        decoded
    }

    /// Whether these bytes lie within the code and belong to no instruction yet.
    fn is_free(&self, start: u32, length: u32) -> bool {
        let bytes = self.taken.get(start as usize..).and_then(|rest| rest.get(..length as usize));
        bytes.is_some_and(|taken| !taken.contains(&true))
    }

    fn add(&mut self, start: u32, length: u32, flow: Flow, first_effect: usize) {
        self.taken[start as usize..][..length as usize].fill(true);
        let effects = first_effect as u32..self.effects.len() as u32;
        self.instructions.push(Instruction { bytes: start..start + length, flow, effects });
    }

    /// Queues the offsets at which control may go on after the instruction that ends at `end`.
    fn queue_successors(&mut self, end: u32, flow: Flow) {
        if let Some(target) = flow.target() {
            self.pending.push_front(target);
        }
        match flow {
            Flow::Next | Flow::Padding | Flow::Branch { .. } => self.pending.push_front(end),
            Flow::Call(_) => self.pending.push_back(end),
            Flow::JumpThrough(_) if self.possible_table == Some(end) => self.skip_jump_table(end),
            _ => {}
        }
    }

    /// Cranelift and others put a table of 32-bit offsets from itself right after the jump that uses it.
    fn skip_jump_table(&mut self, table: u32) {
        let mut entry = table;
        // The table's size is not known, but the table must end before any case that follows it.
        let mut first_case = u32::MAX;
        while entry < first_case && self.is_free(entry, 4) {
            let Some(case) = self.case_at(table, entry) else { break };
            if case > table {
                first_case = first_case.min(case);
            }
            self.add(entry, 4, Flow::Invalid, self.effects.len());
            self.pending.push_back(case);
            entry += 4;
        }
    }

    /// The offset that a table's entry points to, if that lies within the code and outside the table so far.
    fn case_at(&self, table: u32, entry: u32) -> Option<u32> {
        let distance = i32::from_le_bytes(*self.code[entry as usize..].first_chunk()?);
        let case = table.checked_add_signed(distance)?;
        let is_in_table = (table..entry + 4).contains(&case);
        (!is_in_table && (case as usize) < self.code.len()).then_some(case)
    }
}
