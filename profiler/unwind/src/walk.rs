//! From a sample's registers to the root of its stack.

use crate::{Arch, CodeAddress, Memory, Registers, Rule};

/// Why a stack ends where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Root,
    /// The stack goes on beyond the recorded copy.
    Cut,
    /// No rule leads to a believable caller.
    Lost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Jit,
    Binary,
    /// Executable memory that nothing describes.
    Unknown,
    NotExecutable,
}

/// What is at one address.
pub trait Code {
    fn origin(&self) -> Origin;
    fn rule(&self, arch: &Arch) -> Option<&Rule>;

    /// How far the frame pointer is above the stack pointer, if the code has one and the distance is fixed.
    fn frame_pointer_height(&self, _: &Arch) -> Option<i32> {
        None
    }
}

/// The code of the sampled process.
pub trait Rules {
    type Code: Code;

    fn code_at(&mut self, address: u64) -> Self::Code;

    /// Covers every address that the process has mapped. Other bits of a return address are its signature.
    fn address_mask(&self) -> u64;
}

pub struct Frame<'a, C> {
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
    mut visit: impl FnMut(Frame<'_, R::Code>),
) -> End {
    let mut code = rules.code_at(registers.pc.inside());
    for _ in 0..depth {
        registers.supply_frame_pointer(|arch| code.frame_pointer_height(arch));
        let rule = code.rule(registers.arch);
        let mut caller = rule.ok_or(End::Lost).and_then(|rule| match registers.follow(rule, memory)? {
            // Some thread starters end the stack with a null return address. In JIT code it is more likely a
            // wrong rule.
            caller if caller.pc == CodeAddress::Return(0) && code.origin() == Origin::Binary => {
                Err(End::Root)
            }
            caller => locate(caller, rules),
        });
        // A fragment that runs in another function's frame looks like a function with no frame.
        let by_frame_pointer =
            matches!(caller, Err(End::Lost)) && (rule.is_none() || code.origin() == Origin::Jit);
        if by_frame_pointer {
            caller = registers.by_frame_pointer(memory).and_then(|caller| locate(caller, rules));
        }
        let cfa = caller.as_ref().ok().map(|(caller, _)| caller.stack_pointer());
        visit(Frame {
            code,
            registers: &registers,
            cfa,
            by_frame_pointer: by_frame_pointer && cfa.is_some(),
        });
        match caller {
            Ok(caller) => (registers, code) = caller,
            Err(end) => return end,
        }
    }
    End::Lost
}

/// A caller's code, which must be executable.
#[inline]
fn locate<R: Rules>(mut caller: Registers, rules: &mut R) -> Result<(Registers, R::Code), End> {
    if let (CodeAddress::Return(address), true) = (&mut caller.pc, caller.arch.signs_pointers) {
        *address &= rules.address_mask();
    }
    let mut code = rules.code_at(caller.pc.inside());
    // Nothing called a signal trampoline: the handler returns to its first instruction.
    if let CodeAddress::Return(address) = caller.pc
        && code.rule(caller.arch).is_some_and(|rule| rule.is_signal)
    {
        code = rules.code_at(address);
    }
    if code.origin() == Origin::NotExecutable { Err(End::Lost) } else { Ok((caller, code)) }
}
