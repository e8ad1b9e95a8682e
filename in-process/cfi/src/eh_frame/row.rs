use gimli::{
    CfaRule, CommonInformationEntry, Operation, Reader, RegisterRule, UnwindContextStorage, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

use super::constants::SWITCHED_ARGS_SIZE;
use crate::{Cfa, Cpu, Frame, Register, Saved};

/// A row of gimli's as a [`Frame`], unless it needs a DWARF expression that a frame cannot hold.
///
/// For jitperf's own crates: it follows gimli's version, and is no part of the stable interface.
#[doc(hidden)]
pub fn frame_of_row<R: Reader, S: UnwindContextStorage<R::Offset>>(
    cpu: Cpu,
    section: &impl UnwindSection<R>,
    cie: &CommonInformationEntry<R>,
    row: &UnwindTableRow<R::Offset, S>,
) -> Option<Frame> {
    let mut frame = Frame::new(match row.cfa() {
        // An FDE with no rules at all, which LuaJIT registers for its personality routine, describes no root.
        cfa if *cfa == CfaRule::default() && row.registers().next().is_none() => return None,
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::Offset(Register(register.0), (*offset).try_into().ok()?)
        }
        CfaRule::Expression(expression) => simple_expression(expression, section, cie)?,
    });
    frame.switched = row.saved_args_size() == SWITCHED_ARGS_SIZE.into();
    // gimli 0.32, which serves Rust before 1.88, lists no undefined register.
    if Frame::entry(cpu).get(cpu.return_address()) != Saved::Unchanged {
        frame.set(Register(cie.return_address_register().0), Saved::Lost);
    }
    for (register, rule) in row.registers() {
        let saved = match rule {
            RegisterRule::SameValue => Saved::Unchanged,
            RegisterRule::Offset(offset) => (*offset).try_into().map_or(Saved::Lost, Saved::AtCfa),
            RegisterRule::Register(other) => Saved::InRegister(Register(other.0)),
            RegisterRule::Expression(expression) => match simple_expression(expression, section, cie) {
                Some(Cfa::Offset(base, offset)) => Saved::AtRegister(base, offset),
                _ => Saved::Lost,
            },
            // The caller's stack pointer is the CFA in any case.
            RegisterRule::ValOffset(0) if register.0 == cpu.stack_pointer().0 => Saved::Unchanged,
            RegisterRule::Constant(state) if *register == gimli::AArch64::RA_SIGN_STATE => {
                frame.signed = state & 1 == 1;
                continue;
            }
            _ => Saved::Lost,
        };
        let is_return_address = *register == cie.return_address_register();
        if is_return_address && saved == Saved::Lost && *rule != RegisterRule::Undefined {
            return None;
        }
        frame.set(Register(register.0), saved);
    }
    let column = Register(cie.return_address_register().0);
    if column != cpu.return_address() {
        let saved = frame.get(column);
        frame.set(
            cpu.return_address(),
            if saved == Saved::Unchanged { Saved::InRegister(column) } else { saved },
        );
    }
    Some(frame)
}

/// Matches `register + offset`, and `*(register + offset)` with or without an addend.
fn simple_expression<R: Reader>(
    expression: &UnwindExpression<R::Offset>,
    section: &impl UnwindSection<R>,
    cie: &CommonInformationEntry<R>,
) -> Option<Cfa> {
    let mut operations = expression.get(section).ok()?.operations(cie.encoding());
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
    let (register, offset) = (Register(register.0), offset.try_into().ok()?);
    match (operations.next().ok()?, operations.next().ok()?, operations.next().ok()?) {
        (None, ..) => Some(Cfa::Offset(register, offset)),
        (Some(Operation::Deref { .. }), None, _) => Some(Cfa::Indirect(register, offset, 0)),
        (Some(Operation::Deref { .. }), Some(Operation::PlusConstant { value }), None) => {
            Some(Cfa::Indirect(register, offset, value as i64 as i32))
        }
        _ => None,
    }
}
