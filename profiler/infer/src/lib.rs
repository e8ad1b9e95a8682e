//! Derives unwind rules from a function's machine code, for x86-64, i686 and aarch64.
//!
//! The code is run on symbols in place of values, along every path, to learn where the return address and the
//! caller's registers are at each instruction. Where the code leaves that open, there is no rule.
//!
//! The analysis has five steps, each in a module:
//!
//! 1. `x86` and `aarch64` reduce each instruction to the few effects that `instruction` defines.
//! 2. `discovery` finds where the instructions are, and `listing` groups them into basic blocks.
//! 3. `state` applies effects to a model of the registers and the stack.
//! 4. `search` finds the state at the start of each block.
//! 5. `rules` turns the states into unwind rules, and merges those with the producer's.
//!
//! ```
//! use jitperf_cfi::{Cfa, Cpu, x86_64::RSP};
//!
//! let code = [0x53, 0xff, 0xd0, 0x5b, 0xc3]; // push rbx; call rax; pop rbx; ret
//! let rules = jitperf_infer::analyse(Cpu::X86_64, &code, 0x1000, None).rules;
//! assert_eq!(rules.at(1).unwrap().cfa, Cfa::Offset(RSP, 16));
//! ```
#![forbid(unsafe_code)]

mod aarch64;
mod discovery;
mod instruction;
mod listing;
mod rules;
mod search;
mod sites;
mod state;
mod x86;

use jitperf_cfi::{Cpu, Rules};

use crate::rules::AnalysedCode;
pub use crate::sites::{CallSite, Continuation, call_ending, continuations, direct_targets, open_jumps};

/// Larger code gets no derived rules. Up to this size, time and memory grow linearly.
pub const MAX_CODE_SIZE: usize = 1 << 20;

/// What [`analyse`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Analysis {
    /// The best rules for the code.
    pub rules: Rules,
    /// The first code offset at which the producer's rules are provably wrong, and stay so in `rules`.
    pub contradiction: Option<u32>,
}

/// The rules for `code`, which runs at `address`.
///
/// The producer's rules win. Derived rules fill their gaps, and replace them only where they go on describing
/// a frame that the code has taken down. The code may be any bytes.
pub fn analyse(cpu: Cpu, code: &[u8], address: u64, producer: Option<&Rules>) -> Analysis {
    let producer = producer.filter(|rules| !rules.rows().is_empty());
    let analysed = if producer.is_some() && is_stand_in_pointer(code) {
        None
    } else {
        AnalysedCode::new(cpu, code, address)
    };
    match (analysed, producer) {
        (Some(analysed), Some(producer)) => analysed.merged_with(producer),
        (Some(analysed), None) => Analysis { rules: analysed.derived_rules(), contradiction: None },
        (None, _) => Analysis { rules: producer.cloned().unwrap_or_default(), contradiction: None },
    }
}

/// How far the frame pointer is above the stack pointer during the instruction at `offset`, if the code leaves no
/// doubt about the distance.
pub fn frame_pointer_height(cpu: Cpu, code: &[u8], offset: u32) -> Option<i32> {
    AnalysedCode::new(cpu, code, 0)?.frame_pointer_height(offset)
}

/// CPython 3.15 logs an 8-byte address in place of its trampoline's code, and an address may decode as
/// instructions by chance.
fn is_stand_in_pointer(code: &[u8]) -> bool {
    matches!(code, [_, _, _, _, _, _, 0, 0])
}
