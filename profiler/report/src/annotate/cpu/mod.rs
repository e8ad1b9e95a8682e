//! Disassemblers.

mod aarch64;
mod x86;

use jitperf_stacks::Routine;

// ELF's numbers for the CPUs.
const I386: u16 = 3;
const X86_64: u16 = 62;
const AARCH64: u16 = 183;

/// One instruction.
pub(super) struct Disassembled {
    /// From the start of the routine. The text gives the target of a jump as an offset too.
    pub(super) offset: u32,
    pub(super) text: String,
}

/// Returns `None` for a CPU that has no disassembler here.
pub(super) fn disassemble(routine: &Routine) -> Option<Vec<Disassembled>> {
    match routine.machine {
        I386 => Some(x86::disassemble(32, &routine.code)),
        X86_64 => Some(x86::disassemble(64, &routine.code)),
        AARCH64 => Some(aarch64::disassemble(&routine.code)),
        _ => None,
    }
}

#[test]
fn reads_each_cpu() {
    let text = |machine, code: &[u8]| -> Vec<_> {
        let instructions = disassemble(&Routine { address: 0x1000, machine, code: code.into() }).unwrap();
        instructions.into_iter().map(|instruction| (instruction.offset, instruction.text)).collect()
    };
    assert_eq!(
        text(X86_64, &[0x48, 0x89, 0xe5, 0xeb, 0xfb]),
        [(0, "mov rbp, rsp".into()), (3, "jmp 0".into())]
    );
    assert_eq!(text(AARCH64, &[0xc0, 0x03, 0x5f, 0xd6]), [(0, "ret".into())]);
}
