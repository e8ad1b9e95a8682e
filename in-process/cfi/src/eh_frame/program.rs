use std::collections::TryReserveError;
use std::ops::Range;

use super::constants::*;
use crate::{Cfa, Cpu, Frame, Register, Saved};

/// Encodes frames as the instructions of an FDE, for the CIE of [`Writer`](super::Writer).
///
/// gimli can do this too, but it allocates, and takes longer than the agent does for a whole function.
#[derive(Debug)]
pub struct Program<'a> {
    out: &'a mut Vec<u8>,
    cpu: Cpu,
    frame: Frame,
    /// The code offset that the instructions so far have advanced to.
    location: u32,
    /// Where the last row ends.
    covered: u32,
    big_endian: bool,
}

impl<'a> Program<'a> {
    /// A little-endian program for the start of a function. It is appended to `out`.
    #[inline(always)]
    pub fn new(cpu: Cpu, out: &'a mut Vec<u8>) -> Self {
        Self { out, cpu, frame: Frame::entry(cpu), location: 0, covered: 0, big_endian: false }
    }

    /// Sets the byte order.
    #[must_use]
    pub fn big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    /// Adds the frame for a stretch of code that lies beyond all earlier ones.
    #[inline(always)]
    pub fn row(&mut self, range: Range<u32>, frame: &Frame) {
        self.skip_to(range.start);
        self.change_to(range.start, frame);
        self.covered = range.end;
    }

    /// As [`Program::row`], but a lack of memory is an error, and not the end of the process.
    #[inline(always)]
    pub fn try_row(&mut self, range: Range<u32>, frame: &Frame) -> Result<(), TryReserveError> {
        /// More than a new rule for every register takes, with a dead end on each side.
        const LARGEST_ROW: usize = 16 * Frame::REGISTERS;
        self.out.try_reserve(LARGEST_ROW)?;
        self.row(range, frame);
        Ok(())
    }

    /// Ends the program for code of this size.
    #[inline(always)]
    pub fn finish(self, code_size: u32) {
        // Testing first saves moving the whole frame.
        if code_size > self.covered {
            { self }.skip_to(code_size);
        }
    }

    /// Ends the program at the end of the code, with the frame of a function's entry. So in an FDE over several
    /// functions, the next one's program can follow.
    pub fn finish_joinable(mut self, code_size: u32) {
        self.skip_to(code_size);
        self.advance(code_size);
        self.change_to(code_size, &Frame::entry(self.cpu));
    }

    /// Appends to a joinable little-endian program, so that stacks end in whatever follows its code.
    pub fn begin_gap(cpu: Cpu, out: &mut Vec<u8>) {
        out.extend([DW_CFA_undefined, cpu.return_address().0 as u8]);
    }

    /// Ends such a gap after `size` bytes of code, so that the next function's program can follow.
    pub fn resume_after_gap(cpu: Cpu, out: &'a mut Vec<u8>, size: u32) {
        let mut program = Self::new(cpu, out);
        program.advance(size);
        // The rule is spelt out, since LLVM's libunwind cannot restore one that the CIE has given.
        program.register(cpu.return_address().0 as u8, Frame::entry(cpu).get(cpu.return_address()));
    }

    /// An FDE has no gaps, so code without a rule gets one that stops every unwinder.
    #[inline]
    fn skip_to(&mut self, offset: u32) {
        if offset > self.covered {
            self.dead_end();
        }
    }

    #[cold]
    fn dead_end(&mut self) {
        let dead_end = self.frame.with(self.cpu.return_address(), Saved::Lost);
        self.change_to(self.covered, &dead_end.with(self.cpu.stack_pointer(), Saved::Lost));
    }

    #[inline(always)]
    fn change_to(&mut self, offset: u32, next: &Frame) {
        // A frame is large, so only what differs is copied.
        if next.cfa != self.frame.cfa {
            self.advance(offset);
            self.cfa(self.frame.cfa, next.cfa);
            self.frame.cfa = next.cfa;
        }
        for register in self.frame.saved_in_either(next) {
            let saved = next.get(register);
            if saved != self.frame.get(register) {
                self.advance(offset);
                self.register(register.0 as u8, saved);
                self.frame.set(register, saved);
            }
        }
        if next.signed != self.frame.signed {
            self.advance(offset);
            self.out.push(DW_CFA_AARCH64_negate_ra_state);
            self.frame.signed = next.signed;
        }
        if next.switched != self.frame.switched {
            self.advance(offset);
            self.out.extend([DW_CFA_GNU_args_size, if next.switched { SWITCHED_ARGS_SIZE } else { 0 }]);
            self.frame.switched = next.switched;
        }
    }

    #[inline(always)]
    fn advance(&mut self, offset: u32) {
        let delta = offset.saturating_sub(self.location);
        self.location += delta;
        match delta {
            0 => {}
            1..0x40 => self.out.push(DW_CFA_advance_loc | delta as u8),
            _ => self.advance_far(delta),
        }
    }

    fn advance_far(&mut self, delta: u32) {
        let (opcode, width) = match delta {
            ..0x100 => (DW_CFA_advance_loc1, 1),
            0x100..0x10000 => (DW_CFA_advance_loc2, 2),
            _ => (DW_CFA_advance_loc4, 4),
        };
        self.out.push(opcode);
        super::write::put_integer(self.out, delta.into(), width, self.big_endian);
    }

    #[inline(always)]
    fn cfa(&mut self, current: Cfa, next: Cfa) {
        match (current, next) {
            (Cfa::Offset(was, _), Cfa::Offset(register, offset @ 0..)) if was == register => {
                self.out.push(DW_CFA_def_cfa_offset);
                self.unsigned(offset as u64);
            }
            (_, Cfa::Offset(register, offset @ 0..)) => {
                self.out.push(DW_CFA_def_cfa);
                self.unsigned(register.0.into());
                self.unsigned(offset as u64);
            }
            (_, Cfa::Offset(register, offset)) => {
                self.out.push(DW_CFA_def_cfa_sf);
                self.unsigned(register.0.into());
                self.signed(-i64::from(offset));
            }
            (_, Cfa::Indirect(register, offset, addend)) => {
                self.out.push(DW_CFA_def_cfa_expression);
                self.expression(register, offset, Some(addend));
            }
        }
    }

    fn register(&mut self, register: u8, saved: Saved) {
        match saved {
            Saved::Unchanged if self.cpu.abi().entry.get(Register(register.into())) == saved => {
                self.out.push(DW_CFA_restore | register);
            }
            Saved::Unchanged => self.out.extend([DW_CFA_same_value, register]),
            Saved::Lost => self.out.extend([DW_CFA_undefined, register]),
            Saved::AtCfa(offset @ ..=0) => {
                self.out.push(DW_CFA_offset | register);
                self.unsigned(offset.unsigned_abs().into());
            }
            Saved::AtCfa(offset) => {
                self.out.extend([DW_CFA_offset_extended_sf, register]);
                self.signed(-i64::from(offset));
            }
            Saved::AtRegister(base, offset) => {
                self.out.extend([DW_CFA_expression, register]);
                self.expression(base, offset, None);
            }
            Saved::InRegister(other) => {
                self.out.extend([DW_CFA_register, register]);
                self.unsigned(other.0.into());
            }
        }
    }

    /// `register + offset`, or with an addend, `*(register + offset) + addend`.
    fn expression(&mut self, register: Register, offset: i32, addend: Option<i32>) {
        let length_at = self.out.len();
        self.out.push(0);
        if register.0 < 32 {
            self.out.push(DW_OP_breg0 + register.0 as u8);
        } else {
            self.out.push(DW_OP_bregx);
            self.unsigned(register.0.into());
        }
        self.signed(offset.into());
        if let Some(addend) = addend {
            self.out.push(DW_OP_deref);
            if addend != 0 {
                self.out.push(DW_OP_plus_uconst);
                self.unsigned(i64::from(addend) as u64);
            }
        }
        self.out[length_at] = (self.out.len() - length_at - 1) as u8;
    }

    #[inline]
    fn unsigned(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8);
    }

    fn signed(&mut self, mut value: i64) {
        while !(-0x40..0x40).contains(&value) {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8 & 0x7f);
    }
}
