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
