//! Keeps the dormant agents of running processes awake while they are recorded.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use jitperf_runtimes::{Attachment, Runtime};
use jitperf_target::{Target, procfs};
use jitperf_wake::{DumpOptions, Woken};

use crate::setup::Leftovers;
use crate::setup::shim::Shim;
use crate::{Messages, as_mmap};

/// The agents go back to sleep when this is dropped.
pub(crate) struct Wakings {
    woken: BTreeMap<u32, Woken>,
    attached: Vec<Attached>,
}

/// A process whose runtime has loaded an agent for us.
struct Attached {
    pid: u32,
    runtime: &'static dyn Runtime,
    attachment: Box<dyn Attachment>,
}

impl Wakings {
    pub(crate) fn new(processes: &[u32], compact: bool, messages: &mut Messages) -> Self {
        let mut attached = Vec::new();
        for &pid in processes {
            attach_runtimes(pid, &mut attached, messages);
        }
        let mut wishes = DumpOptions::default();
        wishes.compact = compact;
        let mut woken = BTreeMap::new();
        for &pid in processes {
            match jitperf_wake::wake(pid, wishes) {
                Ok(Some(agents)) => {
                    woken.insert(pid, agents);
                }
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => messages.warn(format_args!("cannot wake the agent of process {pid}: {error}")),
            }
        }
        Self { woken, attached }
    }

    /// Asks for the code of the past, where an agent cannot notice by itself that it has been woken.
    pub(crate) fn replay(&self, messages: &mut Messages) {
        for Attached { pid, runtime, attachment } in &self.attached {
            match attachment.replay() {
                Ok(note) => messages.say(note),
                Err(error) => warn_of_failure(*pid, *runtime, &error, messages),
            }
        }
    }

    pub(crate) fn processes(&self) -> Vec<u32> {
        self.woken.keys().copied().collect()
    }
}

/// One process whose agents are awake, outside any recording. Dropping this puts them back to sleep, and removes the
/// dumps that they have made for us.
pub struct AwakeProcess {
    pid: u32,
    wakings: Option<Wakings>,
}

impl AwakeProcess {
    /// Wakes the agents, and asks for the code that the process already has. `None` if there is no agent to wake.
    pub fn new(pid: u32, messages: &mut Messages) -> Option<Self> {
        let wakings = Wakings::new(&[pid], false, messages);
        wakings.replay(messages);
        if wakings.woken.is_empty() { None } else { Some(Self { pid, wakings: Some(wakings) }) }
    }
}

impl Drop for AwakeProcess {
    fn drop(&mut self) {
        let mut leftovers = Leftovers::default();
        for mapping in procfs::mappings(self.pid).unwrap_or_default() {
            leftovers.note_mapping(&as_mmap(self.pid, &mapping));
        }
        self.wakings = None;
        leftovers.remove_those_of(&Target::of_or_like_us(self.pid));
    }
}

fn attach_runtimes(pid: u32, attached: &mut Vec<Attached>, messages: &mut Messages) {
    // Several binaries of a process may hold parts of one runtime.
    let loaded = jitperf_runtimes::in_process(pid).into_iter();
    let runtimes: BTreeMap<_, _> = loaded.map(|loaded| (loaded.runtime.id(), loaded.runtime)).collect();
    for runtime in runtimes.into_values() {
        match runtime.attach(pid, &Shim) {
            Some(Ok(attachment)) => attached.push(Attached { pid, runtime, attachment }),
            Some(Err(error)) => warn_of_failure(pid, runtime, &error, messages),
            None => {}
        }
    }
}

fn warn_of_failure(pid: u32, runtime: &dyn Runtime, error: &anyhow::Error, messages: &mut Messages) {
    messages.warn(format_args!(
        "process {pid} gets no {} names, since attaching failed: {error:#}; start it under `jitperf record` instead",
        runtime.name()
    ));
}
