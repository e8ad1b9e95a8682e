use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Keeps our soft limit raised to the hard limit, until this is dropped.
pub(crate) struct RaisedLimit {
    resource: Resource,
    original: Rlimit,
}

impl RaisedLimit {
    pub(crate) fn new(resource: Resource) -> Self {
        let original = getrlimit(resource);
        let _ = setrlimit(resource, Rlimit { current: original.maximum, ..original });
        Self { resource, original }
    }

    /// Makes `command` start with the limit that it would have had without us.
    pub(crate) fn exempt(&self, command: &mut Command) {
        let Self { resource, original } = *self;
        // SAFETY: setting a limit is one system call, which is async-signal-safe.
        unsafe { command.pre_exec(move || Ok(setrlimit(resource, original)?)) };
    }
}

impl Drop for RaisedLimit {
    fn drop(&mut self) {
        let _ = setrlimit(self.resource, self.original);
    }
}
