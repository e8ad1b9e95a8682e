//! Groups instructions into basic blocks.

use std::ops::Range;

use crate::discovery::{Disassembly, discover};
use crate::instruction::{Decode, Destination, Flow, Instruction, InstructionEffect};

/// Instructions that run one after another. A call ends a block.
pub(crate) struct Block {
    instructions: Range<usize>,
    pub(crate) is_jump_target: bool,
    /// The number of the first block, from this block on, that is not padding.
    pub(crate) past_padding: usize,
}

/// A function's instructions and basic blocks. Blocks are numbered in order of offset.
///
/// Every byte of the code belongs to exactly one instruction, which may be an invalid one.
pub(crate) struct Listing {
    instructions: Vec<Instruction>,
    effects: Vec<InstructionEffect>,
    pub(crate) blocks: Vec<Block>,
    /// For each offset, the number of the block that starts there.
    starts: Vec<Option<u32>>,
}

impl Listing {
    pub(crate) fn new(decoder: &mut dyn Decode, code: &[u8], alignment: u32) -> Self {
        let Disassembly { instructions, effects } = discover(decoder, code, alignment);
        let mut listing = Self { instructions, effects, blocks: Vec::new(), starts: vec![None; code.len()] };
        listing.find_blocks();
        listing.link_past_padding();
        listing
    }

    fn find_blocks(&mut self) {
        let mut is_target = vec![false; self.starts.len()];
        for target in self.instructions.iter().filter_map(|instruction| instruction.flow.target()) {
            is_target[target as usize] = true;
        }
        let mut block_has_ended = true;
        let mut block_is_padding = false;
        for (index, instruction) in self.instructions.iter().enumerate() {
            let start = instruction.bytes.start as usize;
            let is_padding = instruction.flow == Flow::Padding;
            if block_has_ended || is_target[start] || (block_is_padding && !is_padding) {
                let number = self.blocks.len();
                self.starts[start] = Some(number as u32);
                self.blocks.push(Block {
                    instructions: index..index + 1,
                    is_jump_target: is_target[start],
                    past_padding: number,
                });
                block_is_padding = is_padding;
            } else if let Some(block) = self.blocks.last_mut() {
                block.instructions.end += 1;
            }
            block_has_ended = !matches!(instruction.flow, Flow::Next | Flow::Padding);
        }
    }

    fn link_past_padding(&mut self) {
        for number in (1..self.blocks.len()).rev() {
            if self.is_padding(number - 1) {
                self.blocks[number - 1].past_padding = self.blocks[number].past_padding;
            }
        }
    }

    pub(crate) fn instructions(&self, block: usize) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.clone()]
    }

    pub(crate) fn effects(&self, instruction: &Instruction) -> &[InstructionEffect] {
        &self.effects[instruction.effects.start as usize..instruction.effects.end as usize]
    }

    pub(crate) fn block_effects(&self, block: usize) -> impl Iterator<Item = &InstructionEffect> {
        self.instructions(block).iter().flat_map(|instruction| self.effects(instruction))
    }

    /// The effects of the instruction before the block's last.
    pub(crate) fn effects_before_end(&self, block: usize) -> &[InstructionEffect] {
        self.instructions(block).iter().nth_back(1).map_or(&[], |instruction| self.effects(instruction))
    }

    pub(crate) fn last_instruction(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1]
    }

    /// How the block ends.
    pub(crate) fn flow(&self, block: usize) -> Flow {
        self.last_instruction(block).flow
    }

    /// The flow of the block's first instruction.
    pub(crate) fn first_flow(&self, block: usize) -> Flow {
        self.instructions(block)[0].flow
    }

    pub(crate) fn is_padding(&self, block: usize) -> bool {
        self.first_flow(block) == Flow::Padding
    }

    pub(crate) fn block_at(&self, target: Destination) -> Option<usize> {
        self.starts[target? as usize].map(|number| number as usize)
    }

    /// The block that follows in the code.
    pub(crate) fn after(&self, block: usize) -> Option<usize> {
        let next = block + 1;
        (next < self.blocks.len()).then_some(next)
    }

    /// Whether control never comes back from this block. JITs jump to such blocks from any depth of stack.
    pub(crate) fn is_dead_end(&self, block: usize) -> bool {
        let stops = |next: usize| matches!(self.first_flow(next), Flow::Trap | Flow::Invalid);
        match self.flow(block) {
            Flow::Trap => true,
            Flow::Call(_) => self.after(block).is_none_or(stops),
            _ => false,
        }
    }
}
