//! The profiler's side of the page that [`jitdump_format::doorbell`] lays out.

use std::io;
use std::time::Duration;

use jitdump_format::doorbell::*;
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

use crate::doorbells::DoorbellPage;
use crate::{DumpOptions, sys};

/// The ticket of a slot that holds no request.
const NO_TICKET: [u8; 8] = [0; 8];

/// A request to one agent to log its code. Dropping the request withdraws it.
#[derive(Debug)]
pub(crate) struct WakeRequest {
    page: DoorbellPage,
    /// The offset of the request's slot in the page.
    slot: usize,
    ticket: u64,
}

impl WakeRequest {
    /// Writes a request into a free slot, and rings the bell. `own_pid` is the process's pid in its own namespace.
    pub(crate) fn make(page: DoorbellPage, own_pid: u32, options: DumpOptions) -> io::Result<Self> {
        let slot = claim_slot(&page)?;
        let now = since_boot();
        let now_in_ticks = (now * clock_ticks_per_second() as u32).as_secs();
        let mut flags = 0;
        if page.memfd().is_some() {
            flags |= LOCKED;
        }
        if options.stock_perf {
            flags |= STOCK_PERF;
        }
        if options.compact {
            flags |= COMPACT;
        }

        let request = Self { page, slot, ticket: now.as_nanos() as u64 };
        // Agents ignore a slot without a ticket, so the ticket is cleared first and written last.
        request.write_field(TICKET, &NO_TICKET)?;
        request.write_field(SINCE, &now_in_ticks.to_le_bytes())?;
        request.write_field(PID, &own_pid.to_le_bytes())?;
        request.write_field(FLAGS, &flags.to_le_bytes())?;
        request.write_field(TICKET, &request.ticket.to_le_bytes())?;
        request.change_edition()?;
        request.page.write(BELL_AT, &[RINGING])?;
        Ok(request)
    }

    fn write_field(&self, field: usize, bytes: &[u8]) -> io::Result<()> {
        self.page.write(self.slot + field, bytes)
    }

    /// Tells the agents that a request has changed. A write to a file cannot increment atomically, and others may
    /// increment the edition meanwhile. So the new edition comes from the clock, far from any that they will reach.
    fn change_edition(&self) -> io::Result<()> {
        self.page.write(EDITION_AT, &(since_boot().as_nanos() as u32).to_le_bytes())
    }

    fn withdraw(&self) -> io::Result<()> {
        // If the page is reached through the process's memory, something else may lie at its address by now.
        if self.page.read(self.slot + TICKET)? != self.ticket.to_le_bytes() {
            return Ok(());
        }
        self.write_field(TICKET, &NO_TICKET)?;
        self.change_edition()
    }
}

impl Drop for WakeRequest {
    fn drop(&mut self) {
        // An error means that the process has exited.
        let _ = self.withdraw();
    }
}

/// Finds a free slot, and locks it if the page can be locked. A slot is free if it is empty, or if its profiler has
/// been killed and has lost its lock.
fn claim_slot(page: &DoorbellPage) -> io::Result<usize> {
    for slot in requests() {
        let is_empty = page.read(slot + TICKET)? == NO_TICKET;
        let is_claimed = match page.memfd() {
            Some(memfd) => (is_empty || depends_on_lock(page, slot)?) && sys::try_lock_byte(memfd, slot)?,
            None => is_empty,
        };
        if is_claimed {
            return Ok(slot);
        }
    }
    let count = requests().count();
    Err(io::Error::other(format!("the process and its relatives have {count} requests to wake already")))
}

/// Whether the request in `slot` lasts only as long as its profiler holds the slot's lock.
fn depends_on_lock(page: &DoorbellPage, slot: usize) -> io::Result<bool> {
    Ok(u32::from_le_bytes(page.read(slot + FLAGS)?) & LOCKED != 0)
}

/// The time on the clock by which `/proc` gives the start of a process.
fn since_boot() -> Duration {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
