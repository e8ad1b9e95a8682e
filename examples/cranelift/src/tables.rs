//! Cranelift's own unwind table for a function, for a JIT that has such tables already.

use cranelift_codegen::Context;
use cranelift_codegen::gimli::LittleEndian;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::isa::unwind::systemv;

/// Call this after `define_function`, before the context is cleared.
pub(crate) fn rules(context: &Context, isa: &dyn TargetIsa) -> Option<systemv::UnwindInfo> {
    match context.compiled_code()?.create_unwind_info(isa).ok()?? {
        UnwindInfo::SystemV(rules) => Some(rules),
        _ => None,
    }
}

/// The `.eh_frame` of the function at `code`.
pub(crate) fn eh_frame(rules: &systemv::UnwindInfo, isa: &dyn TargetIsa, code: *const u8) -> Option<Vec<u8>> {
    let mut table = FrameTable::default();
    let cie = table.add_cie(isa.create_systemv_cie()?);
    table.add_fde(cie, rules.to_fde(Address::Constant(code.addr() as u64)));
    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section).ok()?;
    Some(section.0.into_vec())
}
