//! The numbers that we write. gimli has them too, but a build may leave it out.
#![allow(non_upper_case_globals, reason = "the names are DWARF's")]

pub(super) const DW_CFA_advance_loc: u8 = 0x40;
pub(super) const DW_CFA_offset: u8 = 0x80;
pub(super) const DW_CFA_restore: u8 = 0xc0;
pub(super) const DW_CFA_nop: u8 = 0x00;
pub(super) const DW_CFA_advance_loc1: u8 = 0x02;
pub(super) const DW_CFA_advance_loc2: u8 = 0x03;
pub(super) const DW_CFA_advance_loc4: u8 = 0x04;
pub(super) const DW_CFA_undefined: u8 = 0x07;
pub(super) const DW_CFA_same_value: u8 = 0x08;
pub(super) const DW_CFA_register: u8 = 0x09;
pub(super) const DW_CFA_def_cfa: u8 = 0x0c;
pub(super) const DW_CFA_def_cfa_offset: u8 = 0x0e;
pub(super) const DW_CFA_def_cfa_expression: u8 = 0x0f;
pub(super) const DW_CFA_expression: u8 = 0x10;
pub(super) const DW_CFA_offset_extended_sf: u8 = 0x11;
pub(super) const DW_CFA_def_cfa_sf: u8 = 0x12;
pub(super) const DW_CFA_AARCH64_negate_ra_state: u8 = 0x2d;
pub(super) const DW_CFA_GNU_args_size: u8 = 0x2e;
pub(super) const DW_EH_PE_udata4: u8 = 0x03;
pub(super) const DW_EH_PE_udata8: u8 = 0x04;
pub(super) const DW_EH_PE_sdata4: u8 = 0x0b;
pub(super) const DW_EH_PE_pcrel: u8 = 0x10;
pub(super) const DW_EH_PE_datarel: u8 = 0x30;
pub(super) const DW_OP_deref: u8 = 0x06;
pub(super) const DW_OP_plus_uconst: u8 = 0x23;
pub(super) const DW_OP_breg0: u8 = 0x70;
pub(super) const DW_OP_bregx: u8 = 0x92;

/// DWARF has no word for [`Frame::switched`](crate::Frame::switched). So it is this size of the arguments on the
/// stack, which no compiler gives, and which matters only to code that catches an exception.
pub(super) const SWITCHED_ARGS_SIZE: u8 = 1;
