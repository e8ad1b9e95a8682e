//! Why a Python process gets no Python frames, and what to do.

use std::io::{self, ErrorKind::PermissionDenied};
use std::path::Path;

use jitperf_code::text::printable;
use jitperf_runtimes::WalkRefusal;
use jitperf_target::procfs;

use crate::{Messages, machine};

pub(super) const FRAMES: &str = "Python's frames";

/// Each is shown once, however many processes it is true of.
#[derive(Default)]
pub(crate) struct Warnings {
    all: Vec<String>,
    shown: usize,
}

impl Warnings {
    pub(crate) fn show_new(&mut self, messages: &mut Messages) {
        self.all[std::mem::replace(&mut self.shown, self.all.len())..]
            .iter()
            .for_each(|text| messages.warn(text));
    }

    pub(super) fn unknown(&mut self, pid: u32, path: &Path, cause: WalkRefusal) {
        match cause {
            WalkRefusal::Unreadable if !procfs::is_running(pid) => {}
            WalkRefusal::Unreadable => self.refused(FRAMES, pid, &PermissionDenied.into()),
            WalkRefusal::Unknown(cause) => {
                self.add(format!("{} gets no Python frames: {cause}", printable(&path.to_string_lossy())))
            }
        }
    }

    pub(crate) fn refused(&mut self, what: &str, pid: u32, error: &io::Error) {
        let is_traced = procfs::status(pid).is_some_and(|status| status.tracerpid != 0);
        let remedy = remedy(error.kind(), is_traced, machine::kernel_setting("yama/ptrace_scope"));
        self.add(format!("{what} cannot be read ({error}). {remedy}"));
    }

    fn add(&mut self, text: String) {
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
