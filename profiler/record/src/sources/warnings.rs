//! What the sources cannot read of a process, and what the user can do about that.

use std::io::{self, ErrorKind::PermissionDenied};

use jitperf_target::procfs;

use crate::{Messages, machine};

/// Each warning is shown once, however many processes it is true of.
#[derive(Default)]
pub(super) struct Warnings {
    all: Vec<String>,
    /// How many of them have been shown.
    shown: usize,
}

impl Warnings {
    pub(super) fn show_new(&mut self, messages: &mut Messages) {
        for text in &self.all[self.shown..] {
            messages.warn(text);
        }
        self.shown = self.all.len();
    }

    /// Warns that `what` of this process cannot be read, and adds the remedy for the error.
    pub(super) fn cannot_read(&mut self, what: &str, pid: u32, error: &io::Error) {
        let is_traced = procfs::status(pid).is_some_and(|status| status.tracerpid != 0);
        let remedy = remedy(error.kind(), is_traced, machine::kernel_setting("yama/ptrace_scope"));
        self.add(format!("{what} cannot be read ({error}). {remedy}"));
    }

    pub(super) fn add(&mut self, text: String) {
        if !self.all.contains(&text) {
            self.all.push(text);
        }
    }
}

fn remedy(error: io::ErrorKind, is_traced: bool, yama_scope: Option<i64>) -> &'static str {
    match (error, yama_scope) {
        (PermissionDenied, _) if is_traced => {
            "A debugger or another profiler traces the process; end that first."
        }
        (PermissionDenied, Some(3..)) => "Yama forbids ptrace. Start the program under `jitperf record`.",
        (PermissionDenied, Some(1..)) => {
            "Yama forbids ptrace. Use sudo, start the program under `jitperf record`, or run \
             `sudo sysctl kernel.yama.ptrace_scope=0`."
        }
        (PermissionDenied, _) => "Use sudo; in a container, add `--cap-add SYS_PTRACE`.",
        _ => "Each thread takes one or two file descriptors on each CPU; raise the limit with `ulimit -n`.",
    }
}

#[test]
fn each_refusal_gets_its_own_remedy() {
    assert!(remedy(PermissionDenied, false, Some(1)).contains("ptrace_scope=0"));
    assert!(!remedy(PermissionDenied, false, Some(3)).contains("sudo"));
    assert!(remedy(PermissionDenied, false, None).contains("SYS_PTRACE"));
    assert!(remedy(PermissionDenied, true, Some(1)).contains("debugger"));
}
