use jitperf_cfi::{Cfa, Cpu, Frame, Register, Saved};

/// How to get from one instruction to its caller: a [`Frame`], in a tenth of the space.
#[derive(Clone, PartialEq)]
pub struct Rule {
    pub cfa: Cfa,
    pub(crate) saved: Box<[(Register, Saved)]>,
    /// Where the caller's address is.
    pub(crate) caller: Saved,
    /// Whether the caller was interrupted, and so its address is not a return address.
    pub(crate) is_signal: bool,
    signed: bool,
}

impl Rule {
    pub(crate) fn new(frame: &Frame, caller: Saved, is_signal: bool) -> Self {
        Self { cfa: frame.cfa, saved: frame.saved().collect(), caller, is_signal, signed: frame.signed }
    }

    /// For code that was called.
    pub fn call(cpu: Cpu, frame: &Frame) -> Self {
        Self::new(frame, frame.get(cpu.return_address()), false)
    }

    /// For the code that a signal handler returns to.
    pub fn signal(cpu: Cpu, frame: &Frame) -> Self {
        Self { is_signal: true, ..Self::call(cpu, frame) }
    }

    /// For code that nothing calls.
    pub fn root(cpu: Cpu) -> Self {
        Self::new(&Frame::entry(cpu), Saved::Lost, false)
    }

    pub fn is_root(&self) -> bool {
        self.caller == Saved::Lost
    }

    pub fn frame(&self) -> Frame {
        let mut frame = Frame::new(self.cfa);
        self.saved.iter().for_each(|&(register, saved)| frame.set(register, saved));
        frame.signed = self.signed;
        frame
    }

    pub(crate) fn get(&self, register: Register) -> Saved {
        self.saved.iter().find(|saved| saved.0 == register).map_or(Saved::Unchanged, |saved| saved.1)
    }
}
