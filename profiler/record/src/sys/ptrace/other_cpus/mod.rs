//! On other CPUs than x86-64, a traced thread's registers are left alone. So it gets no timer, and no call is restarted.

pub(crate) const CAN_MAKE_CALLS: bool = false;
pub(crate) const CALL_INSTRUCTION: &[u8] = &[];

/// There is no value of this type.
#[derive(Clone, Copy)]
pub(crate) enum Registers {}

impl Registers {
    pub(crate) fn of(_: u32) -> Option<Self> {
        None
    }

    pub(super) fn apply_to(self, _: u32) -> Option<()> {
        match self {}
    }

    pub(crate) fn instruction_pointer(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn thread_pointer(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn sampled(&self) -> Vec<u64> {
        match *self {}
    }

    pub(super) fn for_call(self, _: u64, _: libc::c_long, _: &[u64]) -> Self {
        self
    }

    pub(crate) fn path_of_exec(&self) -> Option<u64> {
        match *self {}
    }

    pub(super) fn call_result(&self) -> u64 {
        match *self {}
    }
}

#[derive(Clone, Copy)]
pub(super) enum Restarting {
    AnyWait,
    EndlessWait,
}

pub(super) fn restart_interrupted_call(_: u32, _: Restarting) {}

pub(super) fn repeat_short_fill(_: u32) {}

pub(crate) fn can_be_interrupted(_: libc::c_long, _: &[u64]) -> bool {
    false
}
