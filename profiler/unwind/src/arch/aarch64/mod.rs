use jitperf_cfi::aarch64::{FP, LR, SP, x};
use jitperf_cfi::{Cfa, Cpu, Frame, Saved};

use super::Arch;
use crate::Rule;

pub(super) const AARCH64: Arch = Arch {
    cpu: Cpu::Aarch64,
    kernel_registers: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
        28, 29, 30, 31,
    ],
    kernel_pc: 32,
    // They are x19 to x29.
    preserved_registers: 0x7ff << 19,
    signs_pointers: true,
    frame_record_is_topmost: false,
    plt_frame,
    signal_return,
};

/// Only the first entry touches the stack, with `stp x16, x30, [sp, #-16]!`.
fn plt_frame(plt: &[u8], offset: usize) -> Frame {
    const FIRST_ENTRY_SIZE: usize = 32;
    const PUSH: [u8; 4] = 0xa9bf_7bf0_u32.to_le_bytes();
    let has_pushed = offset < FIRST_ENTRY_SIZE
        && plt.get(..offset).is_some_and(|executed| executed.as_chunks().0.contains(&PUSH));
    Frame::new(Cfa::Offset(SP, if has_pushed { 16 } else { 0 }))
}

/// The vDSO's trampoline has no unwind table. The kernel's `rt_sigframe` lies at the stack pointer.
fn signal_return(code: &[u8]) -> Option<Rule> {
    const MOV_X8_SIGRETURN_THEN_SVC: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";
    const REGISTERS_AT: i32 = 312;
    // The interrupted address is saved after x0 to x30 and the stack pointer.
    const PC_INDEX: u16 = 32;
    if !code.starts_with(MOV_X8_SIGRETURN_THEN_SVC) {
        return None;
    }
    let slot = |index: u16| REGISTERS_AT + 8 * i32::from(index);
    let mut frame = Frame::new(Cfa::Indirect(SP, slot(SP.0), 0));
    for register in (0..FP.0).map(x).chain([FP, LR]) {
        frame.set(register, Saved::AtRegister(SP, slot(register.0)));
    }
    Some(Rule::signal_with_caller(&frame, Saved::AtRegister(SP, slot(PC_INDEX))))
}
