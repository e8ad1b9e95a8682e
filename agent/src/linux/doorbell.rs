//! The dormant agent's side of the page in [`jitdump_format::doorbell`].

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use jitdump_format::doorbell::*;

use super::procfs;
use super::sys::SharedPage;

pub(crate) struct Doorbell(SharedPage);

/// What the profilers that want this process ask for.
#[derive(Clone, Copy)]
pub(crate) struct Wishes {
    /// Of one of their requests.
    pub(crate) ticket: u64,
    pub(crate) stock_perf: bool,
    pub(crate) compact: bool,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        let mut contents = [0; SIZE];
        contents[BELL_AT] = QUIET;
        SharedPage::new(NAME, &contents).map(Self)
    }

    #[inline]
    pub(crate) fn is_ringing(&self) -> bool {
        self.0.byte(BELL_AT).load(Relaxed) == RINGING
    }

    pub(crate) fn bell_address(&self) -> *const u8 {
        self.0.byte(BELL_AT).as_ptr()
    }

    #[inline]
    pub(crate) fn edition(&self) -> u32 {
        self.0.word(EDITION_AT).load(SeqCst)
    }

    /// A process is wanted by name, or as a child that was forked under the request. Its parent may have handed
    /// the `ticket` down, or may not have heard the bell yet.
    pub(crate) fn wishes(&self, pid: u32, ticket: u64) -> Option<Wishes> {
        self.clear_abandoned();
        let is_young_child = |at: usize, wanted| {
            wanted == std::os::unix::process::parent_id()
                && procfs::status("self")
                    .is_none_or(|own| own.started >= self.0.long(at + SINCE).load(SeqCst))
        };
        let ours = self.requests().filter(|&(at, its_ticket)| {
            let wanted = self.0.word(at + PID).load(SeqCst);
            wanted == pid || its_ticket == ticket || is_young_child(at, wanted)
        });
        let each = ours.map(|(at, ticket)| {
            let flags = self.0.word(at + FLAGS).load(SeqCst);
            Wishes { ticket, stock_perf: flags & STOCK_PERF != 0, compact: flags & COMPACT != 0 }
        });
        each.reduce(|a, b| Wishes {
            stock_perf: a.stock_perf || b.stock_perf,
            compact: a.compact && b.compact,
            ..a
        })
    }

    /// Withdraws the requests of profilers that were killed.
    pub(crate) fn clear_abandoned(&self) {
        for (at, ticket) in self.requests() {
            if self.0.word(at + FLAGS).load(SeqCst) & LOCKED != 0
                && self.0.is_locked(at) == Some(false)
                && self.0.long(at + TICKET).compare_exchange(ticket, 0, SeqCst, SeqCst).is_ok()
            {
                self.0.word(EDITION_AT).fetch_add(1, SeqCst);
            }
        }
    }

    /// Keeps the bell ringing until [`Doorbell::leave`].
    pub(crate) fn enter(&self) {
        self.0.word(AWAKE_AT).fetch_add(1, SeqCst);
        self.0.byte(BELL_AT).store(RINGING, SeqCst);
    }

    pub(crate) fn leave(&self) {
        self.0.word(AWAKE_AT).fetch_sub(1, SeqCst);
    }

    /// Makes the bell quiet if nobody needs it. The second look is for a request that has come in between.
    pub(crate) fn settle(&self) {
        let is_needed = || self.requests().next().is_some() || self.0.word(AWAKE_AT).load(SeqCst) != 0;
        if !is_needed() {
            self.0.byte(BELL_AT).store(QUIET, SeqCst);
            if is_needed() {
                self.0.byte(BELL_AT).store(RINGING, SeqCst);
            }
        }
    }

    /// Where each request lies, and its ticket.
    fn requests(&self) -> impl Iterator<Item = (usize, u64)> {
        requests().map(|at| (at, self.0.long(at + TICKET).load(SeqCst))).filter(|&(_, ticket)| ticket != 0)
    }
}
