//! The code of a trampoline, which calls its fourth argument with the first three in a frame of its own.

use crate::Step;
use crate::aarch64::{FP, LR};

/// The frame starts with a tag: an odd address just above the frame, which no other frame holds. [`rules`] needs it.
pub(crate) const CODE: &[u8] = &[
    0xf0, 0x07, 0x00, 0x91, // add x16, sp, #1
    0xf0, 0x7b, 0xbe, 0xa9, // stp x16, x30, [sp, #-32]!
    0xfd, 0x7b, 0x01, 0xa9, // stp x29, x30, [sp, #16]
    0xfd, 0x43, 0x00, 0x91, // add x29, sp, #16
    0x60, 0x00, 0x3f, 0xd6, // blr x3
    0xfd, 0x7b, 0x41, 0xa9, // ldp x29, x30, [sp, #16]
    0xff, 0x7f, 0x82, 0xa8, // stp xzr, xzr, [sp], #32
    0xc0, 0x03, 0x5f, 0xd6, // ret
];

pub(crate) const STEPS: &[(u32, Step)] = &[
    (8, Step::Alloc(32)),
    (12, Step::Save(FP, 16)),
    (12, Step::Save(LR, 24)),
    (24, Step::Restore(FP)),
    (24, Step::Restore(LR)),
    (28, Step::Free(32)),
];

/// DWARF's numbers for the registers, and the size of a word.
macro_rules! constants {
    () => {
        ".set .LFP, 29; .set .LRA, 30; .set .LSP, 31; .set .LWORD, 8"
    };
}

/// Unwind rules that hold at every instruction of [`CODE`], wherever it lies.
///
/// The frame is there if its tag is on top of the stack. The caller's frame pointer is in it once ours points there.
macro_rules! rules {
    () => {
        "
        .macro push_whether_tagged
        .byte .LOP_breg0 + .LSP, 0, .LOP_deref, .LOP_breg0 + .LSP, 33, .LOP_eq
        .endm

        .byte .LCFA_def_cfa_expression, 8f - . - 1
        push_whether_tagged
        .byte .LOP_lit0 + 5, .LOP_shl, .LOP_breg0 + .LSP, 0, .LOP_plus
     8:

        .byte .LCFA_val_expression, .LRA, 8f - . - 1
        push_whether_tagged
        .byte .LOP_bra; .2byte 7f - . - 2
        .byte .LOP_breg0 + .LRA, 0
        .byte .LOP_skip; .2byte 8f - . - 2
     7: .byte .LOP_breg0 + .LSP, 8, .LOP_deref
     8:

        .byte .LCFA_val_expression, .LFP, 8f - . - 1
        .byte .LOP_breg0 + .LFP, 0
        push_whether_tagged
        .byte .LOP_breg0 + .LFP, 0, .LOP_breg0 + .LSP, 16, .LOP_eq, .LOP_and
        .byte .LOP_bra; .2byte 7f - . - 2
        .byte .LOP_skip; .2byte 8f - . - 2
     7: .byte .LOP_deref
     8:

        .purgem push_whether_tagged
        "
    };
}

pub(crate) use {constants, rules};
