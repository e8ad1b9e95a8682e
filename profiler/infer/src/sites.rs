//! What a stretch of code says about the return addresses that lead into it.

use jitperf_cfi::Cpu;

use crate::{aarch64, x86};

/// The instruction that ends at a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallSite {
    /// A call of this address.
    Direct(u64),
    /// A call of an address in a register or in memory.
    Indirect,
}

/// The call that the last bytes of `code` decode as, if any. `end` is the address just after `code`.
pub fn call_ending(cpu: Cpu, code: &[u8], end: u64) -> Option<CallSite> {
    match cpu {
        Cpu::Aarch64 => aarch64::call_ending(code, end),
        _ => x86::call_ending(8 * u32::from(cpu.word_size()), code, end),
    }
}

/// The offsets of a function's indirect jumps that may leave the function, unlike the jump of a `switch`. Only x86
/// code is searched.
pub fn open_jumps(cpu: Cpu, code: &[u8]) -> Vec<u32> {
    match cpu {
        Cpu::Aarch64 => Vec::new(),
        _ => x86::open_jumps(8 * u32::from(cpu.word_size()), &code[..code.len().min(crate::MAX_CODE_SIZE)]),
    }
}

/// A place at which a function goes on in other code without a call: by a direct jump, or by running past its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Continuation {
    /// The address of the function's last instruction on that way.
    pub from: u64,
    /// The address of the next instruction.
    pub to: u64,
}

/// The continuations of a function at `address`. Only x86 code is searched.
pub fn continuations(cpu: Cpu, code: &[u8], address: u64) -> Vec<Continuation> {
    match cpu {
        Cpu::Aarch64 => Vec::new(),
        _ if code.len() > crate::MAX_CODE_SIZE => Vec::new(),
        _ => x86::continuations(8 * u32::from(cpu.word_size()), code, address),
    }
}

/// The addresses that a function at `address` calls or jumps to directly.
pub fn direct_targets(cpu: Cpu, code: &[u8], address: u64) -> Vec<u64> {
    let code = &code[..code.len().min(crate::MAX_CODE_SIZE)];
    match cpu {
        Cpu::Aarch64 => aarch64::direct_targets(code, address),
        _ => x86::direct_targets(8 * u32::from(cpu.word_size()), code, address),
    }
}
