//! Wakes and sleeps as profilers come and go. All of it happens inside the VM's own calls.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_guest::{self as guest, NoCancel};

use super::Logger;
use crate::Error;
use crate::platform::doorbell::Doorbell;
use crate::platform::session::{Locked, Waking};
use crate::platform::sys;

pub(super) struct Dormancy {
    doorbell: Doorbell,
    /// The last [`question`], with the answer in its lowest bit.
    answer: AtomicU64,
    /// Of the request that keeps this process awake. A forked child inherits it.
    ticket: AtomicU64,
}

/// An answer holds for one edition of the requests, in one process.
fn question(edition: u32) -> u64 {
    u64::from(edition) << 32 | u64::from(guest::process().number()) << 1
}

impl Dormancy {
    pub(super) fn new() -> io::Result<Self> {
        let _no_cancel = NoCancel::new();
        Ok(Self { doorbell: Doorbell::new()?, answer: AtomicU64::new(0), ticket: AtomicU64::new(0) })
    }

    #[inline]
    pub(super) fn is_ringing(&self) -> bool {
        self.doorbell.is_ringing()
    }

    pub(super) fn bell_address(&self) -> *const u8 {
        self.doorbell.bell_address()
    }

    /// Whether the bell rings for this process, and not for a relative.
    #[inline(never)]
    pub(super) fn is_wanted(&self, logger: &Logger) -> bool {
        let answer = self.answer.load(Relaxed);
        if answer & !1 == question(self.doorbell.edition()) {
            return answer & 1 == 1;
        }
        logger.locked(|session| self.reconsider(logger, session)).unwrap_or(false)
    }

    #[cold]
    fn reconsider(&self, logger: &Logger, session: &mut Locked<'_>) -> Result<bool, Error> {
        let _no_cancel = NoCancel::new();
        let (question, ticket) = (question(self.doorbell.edition()), self.ticket.load(Relaxed));
        let wishes = self.doorbell.wishes(session.session.pid, ticket);
        if session.state.waking.is_awake && (wishes.is_none() || session.state.output.is_gone()) {
            session.state.waking.is_awake = false;
            session.sleep()?;
        }
        if let Some(wishes) = wishes {
            session.grant(wishes);
            if !std::mem::replace(&mut session.state.waking.has_entered, true) {
                self.doorbell.enter();
            }
            let was_awake = std::mem::replace(&mut session.state.waking.is_awake, true);
            // A child of a process that was awake has seen no gap.
            let is_heir =
                wishes.ticket == ticket && self.answer.load(Relaxed) as u32 >> 1 != question as u32 >> 1;
            if !was_awake && !is_heir {
                logger.stretch.fetch_add(1, Relaxed);
                session.wake()?;
            }
        } else {
            self.leave(&mut session.state.waking);
        }
        self.ticket.store(wishes.map_or(0, |wishes| wishes.ticket), Relaxed);
        self.answer.store(question | u64::from(wishes.is_some()), Relaxed);
        Ok(wishes.is_some())
    }

    /// About once a second, this also looks whether the profilers have been killed. The next call acts on that.
    pub(super) fn is_still_awake(&self, waking: &mut Waking) -> bool {
        let now = sys::monotonic_time();
        if now >= waking.next_check {
            waking.next_check = now + 1_000_000_000;
            self.doorbell.clear_abandoned();
        }
        waking.is_awake
    }

    pub(super) fn leave(&self, waking: &mut Waking) {
        if std::mem::take(&mut waking.has_entered) {
            self.doorbell.leave();
        }
        self.doorbell.settle();
    }
}
