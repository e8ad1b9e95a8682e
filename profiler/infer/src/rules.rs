//! Turns the states into rules, and merges them with the producer's.

use std::collections::HashSet;
use std::ops::Range;

use jitperf_cfi::{Cfa, Cpu, Frame, Register, Rules};

use crate::instruction::{Convention, Decode, Flow};
use crate::listing::Listing;
use crate::search::{BlockEntry, search};
use crate::state::{AbstractState, Judgement};
use crate::{Analysis, MAX_CODE_SIZE, aarch64, x86};

/// A function, with what the search has found out about each of its blocks.
pub(crate) struct AnalysedCode {
    abi: &'static Convention,
    listing: Listing,
    entries: Vec<Option<BlockEntry>>,
}

impl AnalysedCode {
    /// Returns `None` for an unknown CPU, and for code that is empty or too large.
    pub(crate) fn new(cpu: Cpu, code: &[u8], address: u64) -> Option<Self> {
        if code.is_empty() || code.len() > MAX_CODE_SIZE {
            return None;
        }
        let abi = Convention::of(cpu)?;
        let decoder: &mut dyn Decode = match cpu {
            Cpu::Aarch64 => &mut aarch64::Decoder { code },
            _ => &mut x86::Decoder::new(abi, code, address),
        };
        let listing = Listing::new(decoder, code, abi.instruction_alignment);
        let entries = search(abi, &listing);
        Some(Self { abi, listing, entries })
    }

    /// Calls `visit` with the bytes of each instruction that has a state, the state before the instruction, and
    /// the entry of the instruction's block.
    fn each_state(&self, mut visit: impl FnMut(Range<u32>, &AbstractState, &BlockEntry)) {
        for (block, entry) in self.entries.iter().enumerate() {
            let Some(entry) = entry else { continue };
            let mut state = AbstractState::clone(&entry.state);
            for instruction in self.listing.instructions(block) {
                match instruction.flow {
                    Flow::Invalid => break,
                    // The rule of a call must also hold while the callee runs.
                    Flow::Call(_) => state.clobber_for_call(),
                    _ => {}
                }
                visit(instruction.bytes.clone(), &state, entry);
                state.execute(self.listing.effects(instruction), instruction.bytes.start);
            }
        }
    }

    pub(crate) fn derived_rules(&self) -> Rules {
        let frame_pointer = Register(self.abi.fp.into());
        let mut rules = Rules::default();
        self.each_state(|bytes, state, entry| {
            let Some(rule) = state.rule() else { return };
            let counts_from_frame_pointer = matches!(rule.cfa, Cfa::Offset(base, _) if base == frame_pointer);
            if counts_from_frame_pointer || !entry.depth_in_doubt {
                rules.push(bytes, &rule);
            }
        });
        rules
    }

    pub(crate) fn frame_pointer_height(&self, offset: u32) -> Option<i32> {
        let mut height = None;
        self.each_state(|bytes, state, entry| {
            if bytes.contains(&offset) && !entry.depth_in_doubt {
                height = state.frame_pointer_height();
            }
        });
        height
    }

    /// The producer's rules, with derived rules in their gaps and in the epilogues that they leave out.
    pub(crate) fn merged_with(&self, producer: &Rules) -> Analysis {
        let derived = self.derived_rules();
        let mut epilogues = Rules::default();
        let mut contradiction = None;
        // A rule that only outlives its frame was right earlier in the code. Any other is a contradiction.
        let mut right_cfas = HashSet::new();
        self.each_state(|bytes, state, entry| {
            let Some(producers_rule) = producer.at(bytes.start) else { return };
            let Some(derived_rule) = derived.at(bytes.start) else { return };
            let cfa = register_and_offset(producers_rule);
            match state.judge(producers_rule) {
                Judgement::Right => {
                    right_cfas.insert(cfa);
                }
                Judgement::Unknown => {}
                // A guessed state is no reason to doubt the producer.
                Judgement::FrameIsGone | Judgement::Wrong if !entry.proven => {}
                Judgement::FrameIsGone if right_cfas.contains(&cfa) => epilogues.push(bytes, derived_rule),
                Judgement::FrameIsGone | Judgement::Wrong => {
                    contradiction.get_or_insert(bytes.start);
                }
            }
        });
        Analysis { rules: overlay(&epilogues, &overlay(producer, &derived)), contradiction }
    }
}

/// The rule's CFA, if that is a register plus an offset.
fn register_and_offset(rule: &Frame) -> Option<(Register, i32)> {
    if let Cfa::Offset(base, offset) = rule.cfa { Some((base, offset)) } else { None }
}

/// The rules of `top`, with the rules of `bottom` in the gaps.
fn overlay(top: &Rules, bottom: &Rules) -> Rules {
    // `Rules::push` leaves out the part of a range that earlier rows already cover.
    let mut rules = Rules::default();
    let mut bottom_rows = bottom.rows().iter().peekable();
    for (top_bytes, top_rule) in top.rows() {
        while let Some((bottom_bytes, bottom_rule)) = bottom_rows.peek() {
            rules.push(bottom_bytes.start..bottom_bytes.end.min(top_bytes.start), bottom_rule);
            if bottom_bytes.end > top_bytes.start {
                break;
            }
            bottom_rows.next();
        }
        rules.push(top_bytes.clone(), top_rule);
    }
    for (bytes, rule) in bottom_rows {
        rules.push(bytes.clone(), rule);
    }
    rules
}
