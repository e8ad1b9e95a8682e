//! The builds of perf that the tests record and read with.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::{Run, Scratch, ShownSample, tool};

/// One of the builds of perf that `scripts/install-perfs` makes, by version and unwinder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Perf(pub &'static str);

impl Perf {
    /// Debian 12's perf. Every other build can read its recordings.
    pub const DEBIAN: Self = Self("6.1-libunwind");
    /// The newest build with libunwind.
    pub const LIBUNWIND: Self = Self("6.12-libunwind");
    /// The same version with libdw.
    pub const LIBDW: Self = Self("6.12-libdw");
    /// The perf of Debian unstable, which is 7.2 or later, with today's elfutils.
    pub const NEWEST: Self = Self("newest-libdw");
    /// All seven builds.
    pub const ALL: [Self; 7] = [
        Self::DEBIAN,
        Self("6.1-libdw"),
        Self("6.3-libunwind"),
        Self::LIBUNWIND,
        Self::LIBDW,
        Self("6.12-newest-libdw"),
        Self::NEWEST,
    ];

    /// This perf, to run in `scratch`.
    pub fn command(self, scratch: &Scratch) -> Command {
        scratch.command(tool(&format!("perfs/perf-{}", self.0)))
    }

    /// `perf record` into `perf.data`, with `options` such as `-k 1 --call-graph dwarf`. The program to
    /// record is still to be added.
    pub fn record(self, scratch: &Scratch, options: &str) -> Command {
        let mut command = self.command(scratch);
        command
            .args("record -N --no-bpf-event -e cpu-clock:u --user-callchains -F 999 -o perf.data".split(' '));
        command.args(options.split_whitespace()).arg("--");
        command
    }

    /// The samples of `perf.data` after this perf's own `inject --jit`, which leaves `stock.data`.
    pub fn samples_after_stock_inject(self, scratch: &Scratch) -> Vec<ShownSample> {
        // Each build makes its own kind of ELF file, and the cache would serve the last build's files.
        let _ = fs::remove_dir_all(scratch.path(".debug"));
        let _ = fs::remove_file(scratch.path("stock.data"));
        self.command(scratch).args("inject --jit -i perf.data -o stock.data".split(' ')).succeed();
        self.samples(scratch, "stock.data")
    }

    /// A directory for dumps. perf's libdw unwinder needs their paths to start with `/tmp/jitted-`.
    pub fn dump_directory() -> TempDir {
        tempfile::Builder::new().prefix("jitted-").tempdir_in("/tmp").expect("a directory in /tmp")
    }

    /// The samples of a recording, with the stacks that this perf shows.
    pub fn samples(self, scratch: &Scratch, recording: &str) -> Vec<ShownSample> {
        let options = format!("script --ns --no-inline --max-stack 4096 -F {} -i", ShownSample::FIELDS);
        ShownSample::parse(&self.command(scratch).args(options.split(' ')).arg(recording).succeed())
    }

    /// The times of the samples of `perf.data` that are in the vDSO. The tests keep no cache of build ids,
    /// without which perf cannot find the vDSO again after its own `inject`.
    pub fn times_in_vdso(self, scratch: &Scratch) -> Vec<u64> {
        let listing = self.command(scratch).args("script --ns -G -F time,ip,dso".split(' ')).succeed();
        let time = |line: &str| line.split_once(':')?.0.trim().replace('.', "").parse().ok();
        listing.lines().filter(|line| line.contains("[vdso]")).filter_map(time).collect()
    }
}
