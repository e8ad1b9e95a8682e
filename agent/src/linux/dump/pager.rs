//! The optional thread that takes page faults, and the cost of unmapping, off the callers.
//!
//! It touches no descriptor and no record, and nobody waits for it. If it falls behind, callers take their
//! own faults.

use std::thread;

use crossbeam_channel::Sender;
use jitperf_guest as guest;

use crate::platform::sys::{Pages, Window};

/// Pages to populate, and then a window to unmap.
type Job = (Pages, Option<Window>);

/// The thread ends when this is dropped.
pub(super) struct Pager(Sender<Job>);

impl Pager {
    pub(super) fn start() -> Option<Self> {
        const BACKLOG: usize = 1;
        let (sender, jobs) = crossbeam_channel::bounded::<Job>(BACKLOG);
        let work = move || {
            for (pages, outgrown) in jobs {
                pages.populate();
                drop(outgrown);
            }
        };
        // The thread inherits the mask, so it never gets a signal that was meant for the host.
        let _blocked = guest::BlockedSignals::new();
        thread::Builder::new().name("jitperf-pager".into()).spawn(work).ok().map(|_| Self(sender))
    }

    pub(super) fn populate(&self, pages: Pages, outgrown: Option<Window>) {
        let _behind = self.0.try_send((pages, outgrown));
    }
}
