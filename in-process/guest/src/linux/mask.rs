//! A thread's signal mask as the kernel has it. The preload library's hooks on libc show the program another.

use std::ffi::c_int;

/// The kernel's 64 signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// No signal.
    pub const EMPTY: Self = Self(0);

    /// What can be blocked: neither SIGKILL and SIGSTOP, nor the signals that libc keeps for itself.
    pub const BLOCKABLE: Self =
        Self(u64::MAX).without(Self::of(&[libc::SIGKILL, libc::SIGSTOP])).without(Self::LIBCS);
    const LIBCS: Self = if cfg!(target_env = "musl") { Self::of(&[32, 33, 34]) } else { Self::of(&[32, 33]) };

    /// All but the signals that a thread brings on itself by a fault. Hosts and sandboxes handle some of those as a
    /// matter of course. Blocked, they would kill.
    pub const ASYNCHRONOUS: Self = Self::BLOCKABLE.without(Self::of(&[
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGTRAP,
        libc::SIGSYS,
    ]));

    /// The set of these signals, whose numbers are from 1 to 64.
    pub const fn of(signals: &[c_int]) -> Self {
        match signals {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self::of(rest).with(Self(1 << (*first - 1))),
        }
    }

    /// The union.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The difference.
    #[must_use]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether it has every signal of `other`.
    pub const fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// The signals in one of libc's sets.
    pub fn read(set: &libc::sigset_t) -> Self {
        // SAFETY: libc's set starts with the kernel's, and our CPUs are little-endian.
        Self(unsafe { std::ptr::from_ref(set).cast::<u64>().read_unaligned() })
    }

    /// Makes one of libc's sets have these signals.
    pub fn write(self, set: &mut libc::sigset_t) {
        // SAFETY: as in `read`.
        unsafe { std::ptr::from_mut(set).cast::<u64>().write_unaligned(self.0) }
    }

    /// The signals that this thread blocks.
    pub fn blocked() -> Self {
        Self::EMPTY.block()
    }

    /// Blocks these signals too, and gives the earlier mask.
    pub fn block(self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    /// Unblocks these signals.
    pub fn unblock(self) {
        self.apply(libc::SIG_UNBLOCK);
    }

    /// Blocks exactly these signals.
    pub fn make_the_mask(self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(self, how: c_int) -> Self {
        let mut earlier = 0u64;
        // SAFETY: both pointers are valid for the size that is given.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                how,
                &raw const self.0,
                &raw mut earlier,
                size_of::<u64>(),
            )
        };
        Self(earlier)
    }
}
