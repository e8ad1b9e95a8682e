//! Keeps the dormant agents of running processes awake while they are recorded.

use std::collections::BTreeMap;

use jitperf_wake::{Wishes, Woken};

use crate::Messages;
use crate::jvm::Jvm;

/// The agents go back to sleep when this is dropped.
pub(crate) struct Wakings {
    woken: BTreeMap<u32, Woken>,
    jvms: Vec<Jvm>,
}

fn cannot_attach(pid: u32, error: &anyhow::Error, messages: &mut Messages) {
    messages.warn(format_args!(
        "the JVM {pid} gets no Java names, since attaching failed: {error:#}; start it under `jitperf record` instead"
    ));
}

impl Wakings {
    pub(crate) fn new(processes: &[u32], compact: bool, messages: &mut Messages) -> Self {
        let mut wishes = Wishes::default();
        wishes.compact = compact;
        let attach = |&pid: &u32| Jvm::attach(pid).map_err(|error| cannot_attach(pid, &error, messages)).ok();
        let jvms = processes.iter().filter(|&&pid| Jvm::is_in(pid)).filter_map(attach).collect();
        let wake = |&pid: &u32| match jitperf_wake::wake(pid, wishes) {
            Ok(woken) => Some((pid, woken?)),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => {
                messages.warn(format_args!("cannot wake the agent of process {pid}: {error}"));
                None
            }
        };
        Self { woken: processes.iter().filter_map(wake).collect(), jvms }
    }

    /// Asks for the code of the past, where an agent cannot notice by itself that it has been woken.
    pub(crate) fn replay(&self, messages: &mut Messages) {
        for jvm in &self.jvms {
            match jvm.replay() {
                Ok(()) => messages.say(format_args!(
                    "in code that the JVM {} has compiled already, lines and inlined methods are only approximate",
                    jvm.target.pid
                )),
                Err(error) => cannot_attach(jvm.target.pid, &error, messages),
            }
        }
    }

    pub(crate) fn processes(&self) -> Vec<u32> {
        self.woken.keys().copied().collect()
    }
}
