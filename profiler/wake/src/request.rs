//! The profiler's side of the page in [`jitdump_format::doorbell`].

use std::io;

use jitdump_format::doorbell::*;

use crate::doorbells::Page;
use crate::{Wishes, sys};

/// It is withdrawn when it is dropped.
#[derive(Debug)]
pub(crate) struct Request {
    page: Page,
    at: usize,
    ticket: u64,
}

impl Request {
    pub(crate) fn make(page: Page, pid: u32, wishes: Wishes) -> io::Result<Self> {
        let (at, now) = (free_place(&page)?, sys::since_boot());
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags = flag(page.lockable().is_some(), LOCKED)
            | flag(wishes.stock_perf, STOCK_PERF)
            | flag(wishes.compact, COMPACT);
        let request = Self { page, at, ticket: now.as_nanos() as u64 };
        let write = |field, bytes: &[u8]| request.page.write(at + field, bytes);
        write(TICKET, &[0; 8])?;
        write(SINCE, &sys::in_clock_ticks(now).to_le_bytes())?;
        write(PID, &pid.to_le_bytes())?;
        write(FLAGS, &flags.to_le_bytes())?;
        write(TICKET, &request.ticket.to_le_bytes())?;
        request.announce()?;
        request.page.write(BELL_AT, &[RINGING])?;
        Ok(request)
    }

    /// Others may count the edition up at the same time, so it becomes a number that they will not reach.
    fn announce(&self) -> io::Result<()> {
        self.page.write(EDITION_AT, &(sys::since_boot().as_nanos() as u32).to_le_bytes())
    }
}

/// A place is free if it is empty, or if its profiler has been killed and has lost its lock.
fn free_place(page: &Page) -> io::Result<usize> {
    for at in requests() {
        let is_empty = page.read(at + TICKET)? == [0; 8];
        let is_free = match page.lockable() {
            Some(file) => {
                (is_empty || u32::from_le_bytes(page.read(at + FLAGS)?) & LOCKED != 0)
                    && sys::try_lock(file, at)?
            }
            None => is_empty,
        };
        if is_free {
            return Ok(at);
        }
    }
    let count = requests().count();
    Err(io::Error::other(format!("the process and its relatives have {count} requests to wake already")))
}

impl Drop for Request {
    fn drop(&mut self) {
        // In the process's memory, something else may lie there by now.
        if self.page.read(self.at + TICKET).is_ok_and(|ticket| ticket == self.ticket.to_le_bytes()) {
            let _has_exited = self.page.write(self.at + TICKET, &[0; 8]).and_then(|()| self.announce());
        }
    }
}
