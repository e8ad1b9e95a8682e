//! Derives unwind rules from a function's machine code, for x86-64, i686 and aarch64.
//!
//! The code is run on symbols in place of values, along every path, to learn where the return address and the
//! caller's registers are at each instruction. Where the code leaves that open, there is no rule.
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

use crate::instruction::{Convention, Decode};
use crate::listing::Listing;
pub use crate::sites::{CallSite, call_ending, open_jumps};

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
    let is_usable = (1..=MAX_CODE_SIZE).contains(&code.len()) && !(producer.is_some() && is_stand_in(code));
    let Some(abi) = Convention::of(cpu).filter(|_| is_usable) else {
        return Analysis { rules: producer.cloned().unwrap_or_default(), contradiction: None };
    };
    let decoder: &mut dyn Decode = match cpu {
        Cpu::Aarch64 => &mut aarch64::Decoder(code),
        _ => &mut x86::Decoder::new(abi, code, address),
    };
    let listing = &Listing::new(decoder, code, abi.instruction_alignment);
    let code = rules::Code { abi, listing, findings: &search::search(abi, listing) };
    match producer {
        Some(producer) => code.merged_with(producer),
        None => Analysis { rules: code.derived(), contradiction: None },
    }
}

/// How far the frame pointer is above the stack pointer during the instruction at `offset`, if the code leaves no
/// doubt of that.
pub fn frame_pointer_height(cpu: Cpu, code: &[u8], offset: u32) -> Option<i32> {
    let abi = Convention::of(cpu).filter(|_| (1..=MAX_CODE_SIZE).contains(&code.len()))?;
    let decoder: &mut dyn Decode = match cpu {
        Cpu::Aarch64 => &mut aarch64::Decoder(code),
        _ => &mut x86::Decoder::new(abi, code, 0),
    };
    let listing = &Listing::new(decoder, code, abi.instruction_alignment);
    rules::Code { abi, listing, findings: &search::search(abi, listing) }.frame_pointer_height(offset)
}

/// The stand-in pointer: CPython 3.15 logs an address in place of its trampoline, and one may decode by
/// chance.
fn is_stand_in(code: &[u8]) -> bool {
    matches!(code, [_, _, _, _, _, _, 0, 0])
}
