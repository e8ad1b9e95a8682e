//! Wakes the dormant agents of a running process, for as long as a profiler wants their dumps.
//!
//! ```no_run
//! let woken = jitperf_wake::wake(1234, jitperf_wake::DumpOptions::default())?;
//! // Sample the process. Each agent makes a dump when its VM next calls it.
//! drop(woken);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Waking takes no more rights than sampling does, sends no signal, and does not stop the process.

mod doorbells;
mod request;
mod sys;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use jitperf_target::Target;
use request::WakeRequest;

/// What the profiler needs of the dumps. The default suits `jitperf`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DumpOptions {
    /// Asks for the records that only `perf inject --jit` needs.
    pub stock_perf: bool,
    /// Asks for dumps that drop the records of dead code. The profiler must read such a dump as it grows.
    pub compact: bool,
}

/// Keeps a process's agents awake, with those of the children that it forks from now on.
///
/// When this is dropped, each agent goes back to sleep at its VM's next call, unless another profiler wants the agent
/// awake. The agents also go back to sleep soon after the profiler is killed.
#[derive(Debug)]
#[must_use]
pub struct Woken {
    pid: u32,
    options: DumpOptions,
    /// The request to each agent, by the inode number of the agent's doorbell.
    requests: BTreeMap<u64, WakeRequest>,
}

/// Wakes each dormant agent in a process. Returns `None` if the process has none.
///
/// Start sampling first, so that the mappings of the new dumps are not missed. An agent that its VM has switched
/// off stays off.
pub fn wake(pid: u32, options: DumpOptions) -> io::Result<Option<Woken>> {
    let mut woken = Woken { pid, options, requests: BTreeMap::new() };
    let agents = woken.refresh()?;
    Ok(if agents > 0 { Some(woken) } else { None })
}

impl Woken {
    /// Also wakes the agents that have appeared meanwhile, as in a plug-in or after an `exec`. Returns their number.
    pub fn refresh(&mut self) -> io::Result<usize> {
        let doorbells = doorbells::find(self.pid)?;
        self.requests.retain(|inode, _| doorbells.iter().any(|doorbell| doorbell.inode.number == *inode));
        let known = self.requests.len();
        for doorbell in doorbells {
            if let Entry::Vacant(entry) = self.requests.entry(doorbell.inode.number) {
                let target = Target::of(self.pid).ok_or(io::ErrorKind::NotFound)?;
                entry.insert(WakeRequest::make(doorbell.open(&target)?, target.own_pid, self.options)?);
            }
        }
        Ok(self.requests.len() - known)
    }
}
