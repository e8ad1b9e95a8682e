//! The optional thread that takes page faults, and the cost of unmapping, off the callers.
//!
//! It touches no descriptor and no record, and nobody waits for it. If it falls behind, callers take their
//! own faults.

use std::thread;

use crossbeam_channel::Sender;

use crate::sys::{self, Pages, Window};

enum Job {
    Populate(Pages),
    Release(Window),
}

/// The thread ends when this is dropped.
pub(super) struct Pager(Sender<Job>);

impl Pager {
    pub(super) fn start() -> Option<Self> {
        const BACKLOG: usize = 2;
        let (sender, jobs) = crossbeam_channel::bounded(BACKLOG);
        let work = move || {
            for job in jobs {
                match job {
                    Job::Populate(pages) => pages.populate(),
                    Job::Release(window) => drop(window),
                }
            }
        };
        // The thread inherits the mask, so it never gets a signal that was meant for the host.
        let _blocked = sys::BlockedSignals::new();
        thread::Builder::new().name("jitperf-pager".into()).spawn(work).ok().map(|_| Self(sender))
    }

    pub(super) fn populate(&self, pages: Pages) {
        let _behind = self.0.try_send(Job::Populate(pages));
    }

    pub(super) fn release(&self, window: Window) {
        let _behind = self.0.try_send(Job::Release(window));
    }
}
