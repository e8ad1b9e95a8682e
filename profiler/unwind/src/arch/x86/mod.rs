use jitperf_cfi::{Cfa, Cpu, Frame};

use super::Arch;

pub(super) const X86_64: Arch = Arch {
    cpu: Cpu::X86_64,
    kernel_registers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23],
    kernel_pc: 8,
    signs_pointers: false,
    frame_record_is_topmost: true,
    plt_frame: |plt, offset| plt_frame(Cpu::X86_64, plt, offset),
    signal_return: |_| None,
};

pub(super) const I686: Arch = Arch {
    cpu: Cpu::I686,
    kernel_registers: &[0, 2, 3, 1, 7, 6, 4, 5],
    plt_frame: |plt, offset| plt_frame(Cpu::I686, plt, offset),
    ..X86_64
};

/// An entry may push its number and jump to the first, which pushes one more word.
fn plt_frame(cpu: Cpu, plt: &[u8], offset: usize) -> Frame {
    const ENTRY_SIZE: usize = 16;
    const PUSH_NUMBER: u8 = 0x68;
    let within = offset % ENTRY_SIZE;
    let entry = plt.get(offset - within..).unwrap_or_default();
    let pushed = if matches!(entry, [0xff, 0x35 | 0xb3, ..]) {
        1 + i32::from(within >= 6)
    } else {
        // The push comes after an `endbr`, or after the jump through the GOT.
        let push = if entry.first() == Some(&0xf3) { 4 } else { 6 };
        i32::from(entry.get(push) == Some(&PUSH_NUMBER) && within >= push + 5)
    };
    let mut frame = Frame::entry(cpu);
    frame.cfa = Cfa::Offset(cpu.stack_pointer(), (1 + pushed) * i32::from(cpu.word_size()));
    frame
}

#[test]
fn follows_the_pushes_of_a_lazy_plt() {
    let plt = [*b"\xff\x35....\xff\x25....\x0f\x1f\x40\0", *b"\xff\x25....\x68....\xe9...."].concat();
    let depths = [0, 6, 16, 22, 27].map(|offset| plt_frame(Cpu::X86_64, &plt, offset).cfa);
    assert_eq!(depths, [16, 24, 8, 8, 16].map(|depth| Cfa::Offset(Cpu::X86_64.stack_pointer(), depth)));
}
