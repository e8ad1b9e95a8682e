//! What jitperf notes about a sample in the `misc` of its header, in bits that the kernel does not use and that
//! viewers ignore. Recordings keep these bits, so their meanings never change.

/// How the unwinding of a stack went, which its call chain does not show. The verdict takes bits 8 to 11.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// The stack reaches its root.
    pub is_whole: bool,
    /// The stack was deeper than its copy.
    pub is_cut: bool,
    /// Some caller was found by the frame pointer, for want of a rule.
    pub by_frame_pointer: bool,
    /// Some caller was found by a search of the stack.
    pub is_inferred: bool,
}

impl Verdict {
    /// These two bits say how the stack ends. They are 0 in a sample without a verdict.
    const END: u16 = 0b11 << 8;
    const END_WHOLE: u16 = 1 << 8;
    const END_CUT: u16 = 2 << 8;
    const END_LOST: u16 = 3 << 8;
    const BY_FRAME_POINTER: u16 = 1 << 10;
    const INFERRED: u16 = 1 << 11;
    pub(crate) const MASK: u16 = Self::END | Self::BY_FRAME_POINTER | Self::INFERRED;

    #[inline]
    pub(crate) fn of(misc: u16) -> Option<Self> {
        let end = misc & Self::END;
        if end == 0 {
            return None;
        }
        Some(Self {
            is_whole: end == Self::END_WHOLE,
            is_cut: end == Self::END_CUT,
            by_frame_pointer: misc & Self::BY_FRAME_POINTER != 0,
            is_inferred: misc & Self::INFERRED != 0,
        })
    }

    pub(crate) fn bits(self) -> u16 {
        let mut bits = if self.is_whole {
            Self::END_WHOLE
        } else if self.is_cut {
            Self::END_CUT
        } else {
            Self::END_LOST
        };
        if self.by_frame_pointer {
            bits |= Self::BY_FRAME_POINTER;
        }
        if self.is_inferred {
            bits |= Self::INFERRED;
        }
        bits
    }
}

/// What the time of a sample was spent on. The period of a sample that is not running is the time of the wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    #[default]
    Running,
    /// The thread waited for something, such as a lock, a socket or a timer.
    Blocked,
    /// The thread could have run, but had no CPU.
    Preempted,
    /// A task of the thread's event loop was suspended. The stack is the task's.
    Awaiting,
    /// The thread held a lock. The period is the time that other threads waited for the lock.
    Holding,
    /// The thread was blocked during a [stall](crate::Stall). The sample only says where, and its period is 0.
    Stalled,
}

impl State {
    /// The states that share a thread's time among them. The time of the others comes on top.
    pub const OF_THREADS: [Self; 3] = [Self::Running, Self::Blocked, Self::Preempted];
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Blocked, Self::Preempted, Self::Awaiting, Self::Holding, Self::Stalled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::Preempted => "preempted",
            Self::Awaiting => "awaiting",
            Self::Holding => "holding",
            Self::Stalled => "stalled",
        }
    }

    pub fn is_of_thread(self) -> bool {
        Self::OF_THREADS.contains(&self)
    }

    /// Of a blocked thread, only the instruction pointer and the stack pointer are known, and the others are 0.
    pub fn may_lack_registers(self) -> bool {
        !matches!(self, Self::Running | Self::Preempted)
    }

    fn bits(self) -> u16 {
        match self {
            Self::Running => 0,
            Self::Blocked => 1 << 5,
            Self::Preempted => 2 << 5,
            Self::Awaiting => 3 << 5,
            Self::Holding => 1 << 3 | 1 << 5,
            Self::Stalled => 1 << 3 | 2 << 5,
        }
    }
}

/// How `jitperf record` took a sample. The origin takes bits 3 to 7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub state: State,
    /// The thread's interpreted frames were to be read at the same moment.
    pub is_walked: bool,
    /// The record is no sample. It stands for CPU time of its process that has none, and has no address and no stack.
    pub is_unsampled: bool,
}

impl Origin {
    const UNSAMPLED: u16 = 1 << 4;
    const STATE: u16 = 0b11 << 5 | 1 << 3;
    const WALKED: u16 = 1 << 7;
    pub(crate) const MASK: u16 = Self::UNSAMPLED | Self::STATE | Self::WALKED;

    #[inline]
    pub(crate) fn of(misc: u16) -> Self {
        let state =
            State::ALL.into_iter().find(|state| state.bits() == misc & Self::STATE).unwrap_or_default();
        Self { state, is_walked: misc & Self::WALKED != 0, is_unsampled: misc & Self::UNSAMPLED != 0 }
    }

    pub(crate) fn bits(self) -> u16 {
        let mut bits = self.state.bits();
        if self.is_walked {
            bits |= Self::WALKED;
        }
        if self.is_unsampled {
            bits |= Self::UNSAMPLED;
        }
        bits
    }
}

#[test]
fn the_bits_are_those_that_released_recordings_have() {
    let whole = Verdict { is_whole: true, ..Verdict::default() };
    let cut = Verdict { is_cut: true, by_frame_pointer: true, ..Verdict::default() };
    let lost = Verdict { is_inferred: true, ..Verdict::default() };
    assert_eq!([whole, cut, lost].map(Verdict::bits), [0x100, 0x600, 0xb00]);
    assert_eq!(Origin::of(0x22), Origin { state: State::Blocked, ..Origin::default() });
    assert_eq!(Origin::of(0x12), Origin { is_unsampled: true, ..Origin::default() });
    assert_eq!(Origin::of(0xc2), Origin { state: State::Preempted, is_walked: true, is_unsampled: false });
    assert_eq!([0x62, 0x2a, 0x4a].map(|misc| Origin::of(misc).state), State::ALL[3..]);
}
