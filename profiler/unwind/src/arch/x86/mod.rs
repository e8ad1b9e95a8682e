use jitperf_cfi::x86_64::*;
use jitperf_cfi::{Cfa, Cpu, Frame, Saved};

use super::Arch;
use crate::Rule;

pub(super) const X86_64: Arch = Arch {
    cpu: Cpu::X86_64,
    kernel_registers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23],
    kernel_pc: 8,
    preserved_registers: 1 << RBX.0 | 1 << RBP.0 | 1 << R12.0 | 1 << R13.0 | 1 << R14.0 | 1 << R15.0,
    signs_pointers: false,
    frame_record_is_topmost: true,
    plt_frame: |plt, offset| plt_frame(Cpu::X86_64, plt, offset),
    signal_return,
};

pub(super) const I686: Arch = Arch {
    cpu: Cpu::I686,
    kernel_registers: &[0, 2, 3, 1, 7, 6, 4, 5],
    // They are ebx, ebp, esi and edi.
    preserved_registers: 1 << 3 | 1 << 5 | 1 << 6 | 1 << 7,
    plt_frame: |plt, offset| plt_frame(Cpu::I686, plt, offset),
    signal_return: |_| None,
    ..X86_64
};

/// Go's tables describe its trampoline as an ordinary function. The kernel's `ucontext` lies at the stack pointer.
fn signal_return(code: &[u8]) -> Option<Rule> {
    const MOV_RAX_SIGRETURN_THEN_SYSCALL: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
    const REGISTERS_AT: i32 = 40;
    if !code.starts_with(MOV_RAX_SIGRETURN_THEN_SYSCALL) {
        return None;
    }
    // The stack pointer and the interrupted address come after these.
    let saved = [R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX];
    let slot = |index: usize| REGISTERS_AT + 8 * index as i32;
    let mut frame = Frame::new(Cfa::Indirect(RSP, slot(saved.len()), 0));
    for (index, register) in saved.into_iter().enumerate() {
        frame.set(register, Saved::AtRegister(RSP, slot(index)));
    }
    Some(Rule::signal_with_caller(&frame, Saved::AtRegister(RSP, slot(saved.len() + 1))))
}

/// An entry may push its number and jump to the first, which pushes one more word.
fn plt_frame(cpu: Cpu, plt: &[u8], offset: usize) -> Frame {
    const ENTRY_SIZE: usize = 16;
    const PUSH_NUMBER: u8 = 0x68;
    const PUSH_NUMBER_SIZE: usize = 5;
    /// The size of a `push` or a `jmp` whose operand is in the GOT.
    const THROUGH_GOT_SIZE: usize = 6;
    const ENDBR_START: u8 = 0xf3;
    const ENDBR_SIZE: usize = 4;
    let offset_in_entry = offset % ENTRY_SIZE;
    let entry = plt.get(offset - offset_in_entry..).unwrap_or_default();
    // Only the first entry starts with a push from the GOT.
    let is_first_entry = matches!(entry, [0xff, 0x35 | 0xb3, ..]);
    let pushed_words = if is_first_entry {
        if offset_in_entry >= THROUGH_GOT_SIZE { 2 } else { 1 }
    } else {
        // The push comes after an `endbr`, or after the jump through the GOT.
        let push_at = if entry.first() == Some(&ENDBR_START) { ENDBR_SIZE } else { THROUGH_GOT_SIZE };
        let has_pushed =
            entry.get(push_at) == Some(&PUSH_NUMBER) && offset_in_entry >= push_at + PUSH_NUMBER_SIZE;
        i32::from(has_pushed)
    };
    let mut frame = Frame::entry(cpu);
    frame.cfa = Cfa::Offset(cpu.stack_pointer(), (1 + pushed_words) * i32::from(cpu.word_size()));
    frame
}

#[test]
fn follows_the_pushes_of_a_lazy_plt() {
    let plt = [*b"\xff\x35....\xff\x25....\x0f\x1f\x40\0", *b"\xff\x25....\x68....\xe9...."].concat();
    let depths = [0, 6, 16, 22, 27].map(|offset| plt_frame(Cpu::X86_64, &plt, offset).cfa);
    assert_eq!(depths, [16, 24, 8, 8, 16].map(|depth| Cfa::Offset(Cpu::X86_64.stack_pointer(), depth)));
}
