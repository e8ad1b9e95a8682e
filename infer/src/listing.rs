//! Splits code into instructions and basic blocks.

use std::collections::VecDeque;
use std::ops::Range;

use crate::instruction::{Decode, Effect, Flow, Target};

pub(crate) struct Instruction {
    pub(crate) bytes: Range<u32>,
    pub(crate) flow: Flow,
    effects: Range<u32>,
}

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
    /// Follows jumps first, then returns from calls, then sweeps what is left. So data between instructions
    /// cannot put the decoder out of step with code that is known to run.
    pub(crate) fn new(decoder: &mut dyn Decode, size: u32, alignment: u32) -> Self {
        let (mut instructions, mut effects) = (Vec::new(), Vec::new());
        let mut taken = vec![false; size as usize];
        let mut pending = VecDeque::from([0]);
        let mut sweep = (0..size).step_by(alignment as usize);
        while let Some((start, follow)) =
            pending.pop_front().map(|at| (at, true)).or_else(|| Some((sweep.next()?, false)))
        {
            if taken.get(start as usize) != Some(&false) {
                continue;
            }
            let first_effect = effects.len();
            let (mut length, mut flow) = decoder.decode(start, &mut effects);
            if taken[start as usize..][..length as usize].contains(&true) {
                (length, flow) = (1, Flow::Invalid);
                effects.truncate(first_effect);
            }
            let end = start + length;
            taken[start as usize..end as usize].fill(true);
            instructions.push(Instruction {
                bytes: start..end,
                flow,
                effects: first_effect as u32..effects.len() as u32,
            });
            if follow {
                target_of(flow).into_iter().for_each(|target| pending.push_front(target));
                match flow {
                    Flow::Next | Flow::Padding | Flow::Branch { .. } => pending.push_front(end),
                    Flow::Call(_) => pending.push_back(end),
                    _ => {}
                }
            }
        }
        instructions.sort_unstable_by_key(|instruction| instruction.bytes.start);
        let mut listing =
            Self { instructions, effects, blocks: Vec::new(), starts: vec![None; size as usize] };
        listing.find_blocks();
        listing
    }

    fn find_blocks(&mut self) {
        let mut is_target = vec![false; self.starts.len()];
        for target in self.instructions.iter().filter_map(|instruction| target_of(instruction.flow)) {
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

    pub(crate) fn all_effects(&self) -> &[Effect] {
        &self.effects
    }

    /// The effects of the instruction before the block's last.
    pub(crate) fn effects_before_end(&self, block: usize) -> &[Effect] {
        self.instructions(block).iter().nth_back(1).map_or(&[], |instruction| self.effects(instruction))
    }

    /// How the block ends.
    pub(crate) fn flow(&self, block: usize) -> Flow {
        self.instructions[self.blocks[block].instructions.end - 1].flow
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

fn target_of(flow: Flow) -> Target {
    match flow {
        Flow::Jump(target) | Flow::Branch { target, .. } | Flow::Call(target) => target,
        _ => None,
    }
}
