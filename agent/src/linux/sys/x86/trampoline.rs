//! The code of a trampoline, which calls its fourth argument with the first three in a frame of its own.

use crate::Step;

#[cfg(target_arch = "x86_64")]
pub(crate) const CODE: &[u8] = &[
    0x55, // push rbp
    0x48, 0x89, 0xe5, // mov rbp, rsp
    0xff, 0xd1, // call rcx
    0x5d, // pop rbp
    0xc3, // ret
];

#[cfg(target_arch = "x86_64")]
pub(crate) const STEPS: &[(u32, Step)] =
    &[(1, Step::Push(crate::x86_64::RBP)), (7, Step::Pop(crate::x86_64::RBP))];

/// DWARF's numbers for the registers, the size of a word, and how far the frame reaches below the frame pointer.
#[cfg(target_arch = "x86_64")]
macro_rules! constants {
    () => {
        ".set .LFP, 6; .set .LSP, 7; .set .LRA, 16; .set .LWORD, 8; .set .LLOCALS, 0"
    };
}

#[cfg(target_arch = "x86")]
pub(crate) const CODE: &[u8] = &[
    0x55, // push ebp
    0x89, 0xe5, // mov ebp, esp
    0x83, 0xec, 0x0c, // sub esp, 12
    0xff, 0x75, 0x10, // push [ebp + 16]
    0xff, 0x75, 0x0c, // push [ebp + 12]
    0xff, 0x75, 0x08, // push [ebp + 8]
    0xff, 0x55, 0x14, // call [ebp + 20]
    0xc9, // leave
    0xc3, // ret
];

#[cfg(target_arch = "x86")]
pub(crate) const STEPS: &[(u32, Step)] =
    &[(1, Step::Push(crate::i686::EBP)), (3, Step::SetFramePointer(0)), (19, Step::Pop(crate::i686::EBP))];

#[cfg(target_arch = "x86")]
macro_rules! constants {
    () => {
        ".set .LFP, 5; .set .LSP, 4; .set .LRA, 8; .set .LWORD, 4; .set .LLOCALS, 24"
    };
}

/// Unwind rules that hold at every instruction of [`CODE`], wherever it lies.
///
/// The frame is built if the frame pointer is within it, where no caller's can be. Just before that, the frame
/// pointer is on top of the stack. At the first instruction and the last, the return address is.
macro_rules! rules {
    () => {
        "
        .macro jump_if_frame_is_built
        .byte .LOP_breg0 + .LFP, 0, .LOP_breg0 + .LSP, 0, .LOP_minus
        .byte .LOP_dup, .LOP_lit0, .LOP_ge, .LOP_swap, .LOP_lit0 + .LLOCALS, .LOP_le, .LOP_and
        .byte .LOP_bra; .2byte 7f - . - 2
        .endm

        .byte .LCFA_offset + .LRA, 1

        .byte .LCFA_def_cfa_expression, 8f - . - 1
        jump_if_frame_is_built
        .byte .LOP_breg0 + .LSP, 0, .LOP_deref, .LOP_breg0 + .LFP, 0, .LOP_eq
        .byte .LOP_lit0 + .LWORD, .LOP_mul, .LOP_breg0 + .LSP, .LWORD, .LOP_plus
        .byte .LOP_skip; .2byte 8f - . - 2
     7: .byte .LOP_breg0 + .LFP, 2 * .LWORD
     8:

        .byte .LCFA_val_expression, .LFP, 8f - . - 1
        .byte .LOP_breg0 + .LFP, 0
        jump_if_frame_is_built
        .byte .LOP_skip; .2byte 8f - . - 2
     7: .byte .LOP_deref
     8:

        .purgem jump_if_frame_is_built
        "
    };
}

pub(crate) use {constants, rules};
