//! Wakes the dormant agents of a running process, for as long as a profiler wants their dumps.
//!
//! ```no_run
//! let woken = jitperf_wake::wake(1234, jitperf_wake::Wishes::default())?;
//! // Sample the process. Each agent makes a dump when its VM next calls it.
//! drop(woken);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! It takes no more rights than sampling does, sends no signal, and does not stop the process.

mod doorbells;
mod request;
mod sys;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use jitperf_target::Target;
use request::Request;

/// What the profiler needs of the dumps. The default suits `jitperf`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wishes {
    /// The records that only `perf inject --jit` needs.
    pub stock_perf: bool,
    /// Dumps that drop dead code as they go. The profiler must read them as they grow.
    pub compact: bool,
}

/// Keeps a process's agents awake, with those of the children that it forks from now on.
///
/// When it is dropped, each agent goes back to sleep at its VM's next call, unless another profiler wants it. It
/// also does so soon after this process is killed.
#[derive(Debug)]
#[must_use]
pub struct Woken {
    pid: u32,
    wishes: Wishes,
    /// By the inode of each agent's doorbell.
    requests: BTreeMap<u64, Request>,
}

/// Wakes each dormant agent in a process. Gives nothing if it has none.
///
/// Start sampling first, so that the mappings of the new dumps are not missed. An agent that its VM has switched
/// off stays off.
pub fn wake(pid: u32, wishes: Wishes) -> io::Result<Option<Woken>> {
    let mut woken = Woken { pid, wishes, requests: BTreeMap::new() };
    Ok((woken.refresh()? > 0).then_some(woken))
}

impl Woken {
    /// Also wakes the agents that have appeared since, as in a plug-in or after an `exec`. Gives their number.
    pub fn refresh(&mut self) -> io::Result<usize> {
        let doorbells = doorbells::find(self.pid)?;
        self.requests.retain(|inode, _| doorbells.iter().any(|doorbell| doorbell.inode.number == *inode));
        let known = self.requests.len();
        for doorbell in doorbells {
            if let Entry::Vacant(place) = self.requests.entry(doorbell.inode.number) {
                let target = Target::of(self.pid).ok_or(io::ErrorKind::NotFound)?;
                place.insert(Request::make(doorbell.open(&target)?, target.own_pid, self.wishes)?);
            }
        }
        Ok(self.requests.len() - known)
    }
}
