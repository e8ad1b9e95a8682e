//! The Rust API, in one process, on every CPU. Hosts that crash and disks that fill are in `tests/`.

mod allocation;
mod compaction;
mod life;
mod marks;
mod records;
mod resolve;
mod source;
mod trampolines;

use std::fs;

use jitdump_format::{Dump, Entry, Record};
use jitperf_agent::{Agent, Backend, Settings};
use tempfile::TempDir;

const CODE: &[u8] = &[0xaa; 64];

struct Fixture {
    agent: Agent,
    directory: TempDir,
}

impl Fixture {
    fn new(change: impl FnOnce(&mut Settings)) -> Self {
        let directory = TempDir::new().unwrap();
        let mut settings = Settings::default();
        settings.directory = Some(directory.path().to_owned());
        settings.backend = Backend::Mmap;
        settings.quiet = true;
        change(&mut settings);
        Self { agent: Agent::new(settings), directory }
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.agent.path().unwrap()).unwrap()
    }

    fn dump_count(&self) -> usize {
        fs::read_dir(&self.directory).unwrap().count()
    }
}

fn entries(bytes: &[u8]) -> Vec<Entry<'_>> {
    Dump::parse(bytes).unwrap().records().map(Result::unwrap).collect()
}

fn names(bytes: &[u8]) -> Vec<&[u8]> {
    let name =
        |entry| if let Entry { record: Record::Load(load), .. } = entry { Some(load.name) } else { None };
    entries(bytes).into_iter().filter_map(name).collect()
}

/// A line for each load, move and mark.
fn story(bytes: &[u8]) -> Vec<String> {
    let line = |entry: Entry<'_>| match entry.record {
        Record::Load(load) => Some(load.name.escape_ascii().to_string()),
        Record::Relocated(moved) => Some(format!("{:#x} to {:#x}", moved.old_code_addr, moved.new_code_addr)),
        Record::Move(moved) => panic!("perf 7.2 would crash on {moved:?}"),
        Record::Freed(span) => Some(format!("freed {:#x}+{:#x}", span.address, span.size)),
        Record::Unmapped(span) => Some(format!("unmapped {:#x}+{:#x}", span.address, span.size)),
        Record::Logging(change) => Some(format!("{change:?}")),
        _ => None,
    };
    entries(bytes).into_iter().filter_map(line).collect()
}

/// Runs `work` in a forked child, and requires that it does not panic.
#[allow(unsafe_code)]
fn in_child(work: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the child ends without returning to the harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}
