//! From a sample's registers to the root of its stack.

use crate::{Arch, CodeAddress, Memory, Registers, Rule};

/// Why a stack ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The outermost frame was reached.
    Root,
    /// The stack goes on beyond the recorded copy.
    Cut,
    /// A binary's rule leads beyond a copy that is shorter than was asked for.
    Uncopied,
    /// No rule leads to a believable caller.
    Lost,
}

/// Where the code at an address came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeOrigin {
    Jit,
    Binary,
    /// Executable memory that nothing describes.
    Unknown,
    NotExecutable,
}

/// What a walk needs to know of the code at one address.
pub trait CodeAtAddress {
    fn origin(&self) -> CodeOrigin;

    fn rule(&self, arch: &Arch) -> Option<&Rule>;

    /// How far the frame pointer is above the stack pointer, if the code has one and the distance is fixed.
    fn frame_pointer_height(&self, _: &Arch) -> Option<i32> {
        None
    }
}

/// The code of the sampled process.
pub trait Rules {
    type Code: CodeAtAddress;

    fn code_at(&mut self, address: u64) -> Self::Code;

    /// The bits that the process's mapped addresses use. The other bits of a return address are its signature.
    fn address_mask(&self) -> u64;
}

/// One frame that a walk has found.
pub struct UnwoundFrame<'a, C> {
    pub code: C,
    pub registers: &'a Registers,
    /// The caller's stack pointer, if a caller was found.
    pub cfa: Option<u64>,
    /// Whether the caller was found by the frame pointer, for want of a rule.
    pub by_frame_pointer: bool,
}

/// Visits at most `depth` frames, leaf first.
pub fn walk<R: Rules>(
    mut registers: Registers,
    memory: &impl Memory,
    rules: &mut R,
    depth: usize,
    mut visit: impl FnMut(UnwoundFrame<'_, R::Code>),
) -> End {
    let mut code = rules.code_at(registers.pc.inside());
    for _ in 0..depth {
        registers.supply_frame_pointer(|arch| code.frame_pointer_height(arch));
        let rule = code.rule(registers.arch);
        let mut caller = match rule {
            Some(rule) => caller_by_rule(&registers, &code, rule, memory, rules),
            None => Err(End::Lost),
        };
        // Only a binary's rule is sure enough to show that the copy is too short.
        if matches!(caller, Err(End::Uncopied)) && code.origin() != CodeOrigin::Binary {
            caller = Err(End::Lost);
        }
        // The frame pointer also gets a try where a JIT's rule leads nowhere. A fragment of JIT code that runs in
        // another function's frame looks like a function with no frame, and so it gets a wrong rule.
        let tries_frame_pointer =
            matches!(caller, Err(End::Lost)) && (rule.is_none() || code.origin() == CodeOrigin::Jit);
        if tries_frame_pointer {
            caller = registers.by_frame_pointer(memory).and_then(|registers| locate(registers, rules));
            caller = caller.map_err(|end| if end == End::Uncopied { End::Lost } else { end });
        }
        visit(UnwoundFrame {
            code,
            registers: &registers,
            cfa: caller.as_ref().ok().map(|caller| caller.registers.stack_pointer()),
            by_frame_pointer: tries_frame_pointer && caller.is_ok(),
        });
        match caller {
            Ok(caller) => {
                registers = caller.registers;
                code = caller.code;
            }
            Err(end) => return end,
        }
    }
    End::Lost
}

/// The frame that a walk visits next.
struct Caller<C> {
    registers: Registers,
    code: C,
}

#[inline]
fn caller_by_rule<R: Rules>(
    registers: &Registers,
    code: &R::Code,
    rule: &Rule,
    memory: &impl Memory,
    rules: &mut R,
) -> Result<Caller<R::Code>, End> {
    let caller = registers.follow(rule, memory)?;
    // Some thread starters end the stack with a null return address. In JIT code a null more likely comes from a
    // wrong rule.
    if caller.pc == CodeAddress::Return(0) && code.origin() == CodeOrigin::Binary {
        return Err(End::Root);
    }
    locate(caller, rules)
}

/// Finds the code for a caller's registers. The caller is believed only if that code is executable.
#[inline]
fn locate<R: Rules>(mut registers: Registers, rules: &mut R) -> Result<Caller<R::Code>, End> {
    if registers.arch.signs_pointers
        && let CodeAddress::Return(address) = &mut registers.pc
    {
        *address &= rules.address_mask();
    }
    let mut code = rules.code_at(registers.pc.inside());
    // Nothing has called a signal trampoline: the handler returns to its first instruction.
    if let CodeAddress::Return(address) = registers.pc
        && code.rule(registers.arch).is_some_and(|rule| rule.is_signal)
    {
        code = rules.code_at(address);
    }
    if code.origin() == CodeOrigin::NotExecutable {
        return Err(End::Lost);
    }
    Ok(Caller { registers, code })
}
