//! Groups instructions into basic blocks.

use std::ops::Range;

use crate::discovery::discover;
use crate::instruction::{Decode, Effect, Flow, Instruction, Target};

/// Instructions that run one after another. A call ends a block.
pub(crate) struct Block {
    instructions: Range<usize>,
    pub(crate) is_jump_target: bool,
    /// This block, or if it is all padding, the first after it that is not.
    pub(crate) past_padding: usize,
}

/// Every byte of the code is in one instruction, if only in an invalid one.
pub(crate) struct Listing {
    instructions: Vec<Instruction>,
    effects: Vec<Effect>,
    pub(crate) blocks: Vec<Block>,
    /// For each offset, the number of the block that starts there.
    starts: Vec<Option<u32>>,
}

impl Listing {
    pub(crate) fn new(decoder: &mut dyn Decode, code: &[u8], alignment: u32) -> Self {
        let (instructions, effects) = discover(decoder, code, alignment);
        let mut listing = Self { instructions, effects, blocks: Vec::new(), starts: vec![None; code.len()] };
        listing.find_blocks();
        listing
    }

    fn find_blocks(&mut self) {
        let mut is_target = vec![false; self.starts.len()];
        for target in self.instructions.iter().filter_map(|instruction| instruction.flow.target()) {
            is_target[target as usize] = true;
        }
        let (mut ended, mut all_padding) = (true, false);
        for (index, instruction) in self.instructions.iter().enumerate() {
            let (start, is_padding) = (instruction.bytes.start as usize, instruction.flow == Flow::Padding);
            if ended || is_target[start] || (all_padding && !is_padding) {
                let number = self.blocks.len();
                self.starts[start] = Some(number as u32);
                self.blocks.push(Block {
                    instructions: index..index,
                    is_jump_target: is_target[start],
                    past_padding: number,
                });
                all_padding = is_padding;
            }
            self.blocks.last_mut().into_iter().for_each(|block| block.instructions.end += 1);
            ended = !matches!(instruction.flow, Flow::Next | Flow::Padding);
        }
        for number in (1..self.blocks.len()).rev() {
            if self.is_padding(number - 1) {
                self.blocks[number - 1].past_padding = self.blocks[number].past_padding;
            }
        }
    }

    pub(crate) fn instructions(&self, block: usize) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.clone()]
    }

    pub(crate) fn effects(&self, instruction: &Instruction) -> &[Effect] {
        &self.effects[instruction.effects.start as usize..instruction.effects.end as usize]
    }

    pub(crate) fn block_effects(&self, block: usize) -> impl Iterator<Item = &Effect> {
        self.instructions(block).iter().flat_map(|instruction| self.effects(instruction))
    }

    /// The effects of the instruction before the block's last.
    pub(crate) fn effects_before_end(&self, block: usize) -> &[Effect] {
        self.instructions(block).iter().nth_back(1).map_or(&[], |instruction| self.effects(instruction))
    }

    pub(crate) fn last(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1]
    }

    /// How the block ends.
    pub(crate) fn flow(&self, block: usize) -> Flow {
        self.last(block).flow
    }

    pub(crate) fn is_padding(&self, block: usize) -> bool {
        self.instructions(block)[0].flow == Flow::Padding
    }

    pub(crate) fn block_at(&self, target: Target) -> Option<usize> {
        self.starts[target? as usize].map(|number| number as usize)
    }

    pub(crate) fn after(&self, block: usize) -> Option<usize> {
        Some(block + 1).filter(|&next| next < self.blocks.len())
    }

    /// Whether control never comes back from this block. JITs jump to such blocks from any depth of stack.
    pub(crate) fn is_dead_end(&self, block: usize) -> bool {
        let stops = |next: usize| matches!(self.instructions(next)[0].flow, Flow::Trap | Flow::Invalid);
        match self.flow(block) {
            Flow::Trap => true,
            Flow::Call(_) => self.after(block).is_none_or(stops),
            _ => false,
        }
    }
}
