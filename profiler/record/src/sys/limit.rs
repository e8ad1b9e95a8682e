use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Our soft limit at its hard limit, until dropped.
pub(crate) struct RaisedLimit(Resource, Rlimit);

impl RaisedLimit {
    pub(crate) fn new(resource: Resource) -> Self {
        let limit = getrlimit(resource);
        let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
        Self(resource, limit)
    }

    /// Makes `command` start with the limit that it would have had without us.
    pub(crate) fn exempt(&self, command: &mut Command) {
        let Self(resource, limit) = *self;
        // SAFETY: setting a limit is one system call, which is async-signal-safe.
        unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) };
    }
}

impl Drop for RaisedLimit {
    fn drop(&mut self) {
        let _ = setrlimit(self.0, self.1);
    }
}
