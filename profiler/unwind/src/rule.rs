//! The unwind rule of one instruction.

use jitperf_cfi::{Cfa, Cpu, Frame, Register, Saved};

/// How to get from one instruction to its caller: a [`Frame`], in a tenth of the space.
#[derive(Clone, PartialEq)]
pub struct Rule {
    pub cfa: Cfa,
    /// The registers whose callers' values are no longer in them.
    pub(crate) saved: Box<[(Register, Saved)]>,
    /// Where the caller's address is.
    pub(crate) caller: Saved,
    /// Whether the caller was interrupted, and so its address is not a return address.
    pub(crate) is_signal: bool,
    /// Whether the return address carries a pointer authentication code.
    signed: bool,
}

impl Rule {
    fn new(frame: &Frame, caller: Saved) -> Self {
        Self {
            cfa: frame.cfa,
            saved: frame.saved().collect(),
            caller,
            is_signal: false,
            signed: frame.signed,
        }
    }

    /// The rule for code that was called.
    pub fn call(cpu: Cpu, frame: &Frame) -> Self {
        Self::new(frame, frame.get(cpu.return_address()))
    }

    /// The rule for the code that a signal handler returns to.
    pub fn signal(cpu: Cpu, frame: &Frame) -> Self {
        Self::signal_with_caller(frame, frame.get(cpu.return_address()))
    }

    /// As [`Rule::signal`], for a CPU on which the interrupted address is saved apart from the link register.
    pub(crate) fn signal_with_caller(frame: &Frame, caller: Saved) -> Self {
        Self { is_signal: true, ..Self::new(frame, caller) }
    }

    /// The rule for code that nothing calls.
    pub fn root(cpu: Cpu) -> Self {
        Self::new(&Frame::entry(cpu), Saved::Lost)
    }

    pub fn is_root(&self) -> bool {
        self.caller == Saved::Lost
    }

    /// Whether this is the code to which a signal handler returns.
    pub fn is_signal_frame(&self) -> bool {
        self.is_signal
    }

    pub fn frame(&self) -> Frame {
        let mut frame = Frame::new(self.cfa);
        for &(register, saved) in &self.saved {
            frame.set(register, saved);
        }
        frame.signed = self.signed;
        frame
    }

    /// Where the caller's value of a register is.
    pub(crate) fn get(&self, register: Register) -> Saved {
        let entry = self.saved.iter().find(|&&(changed, _)| changed == register);
        entry.map_or(Saved::Unchanged, |&(_, saved)| saved)
    }
}
