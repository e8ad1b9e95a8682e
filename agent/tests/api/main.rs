//! The Rust API, in one process, on every CPU. Hosts that crash and disks that fill are in `tests/`.

mod allocation;
mod life;
mod records;
mod source;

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
