//! Runs `survival.c`, and checks its dumps against the calls that returned.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitdump_format::{Dump, Entry, Logging, Record};
use jitperf_tests::{Scratch, built, project};

/// For each thread, a number of functions.
pub(crate) type Counts = [u64; 16];

pub(crate) struct Host {
    pub(crate) scratch: Scratch,
    pub(crate) program: PathBuf,
}

impl Host {
    pub(crate) fn new() -> Self {
        let library = built("libjitperf.so");
        Self::linked_with(library.to_str().unwrap())
    }

    pub(crate) fn linked_with(library: &str) -> Self {
        let scratch = Scratch::new();
        let include = format!("-I{}", project("capi/include").display());
        let program = scratch.compile("tests/programs/survival.c", &[&include, "-DJITPERF_LINK", library]);
        Self { scratch, program }
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.scratch.command(&self.program);
        command.args(arguments.split(' '));
        command
    }

    /// Runs a shell script in a mount namespace of its own, with the program as `$0`.
    pub(crate) fn with_own_mounts(&self, script: &str) -> Command {
        let mut command = self.scratch.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]).arg(&self.program);
        command
    }

    pub(crate) fn returned(&self) -> Counts {
        let bytes = fs::read(self.scratch.path("returned")).unwrap();
        std::array::from_fn(|thread| u64::from_ne_bytes(bytes.as_chunks().0[thread]))
    }

    pub(crate) fn dumps(&self) -> Vec<PathBuf> {
        let entries = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let is_ours = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with("jitted-");
        let files = entries(self.scratch.root()).filter(is_ours).flat_map(|directory| entries(&directory));
        files.filter(|file| file.extension().is_none_or(|extension| extension != "so")).collect()
    }

    #[track_caller]
    pub(crate) fn only_dump(&self) -> PathBuf {
        let [dump] = &self.dumps()[..] else { panic!("wanted one dump: {:?}", self.dumps()) };
        dump.clone()
    }

    /// Checks that the dumps hold exactly the functions whose calls returned, and makes way for another run.
    #[track_caller]
    pub(crate) fn finish(&self) {
        let (logged, returned) = (self.logged(), self.returned());
        assert_eq!(logged, returned);
        assert_ne!(returned[0], 0);
        self.clean();
    }

    /// How many functions each thread has in the dumps, after a check of every record.
    pub(crate) fn logged(&self) -> Counts {
        let mut counts = Counts::default();
        let mut seen = HashSet::new();
        for dump in self.dumps() {
            for (thread, number) in functions(&dump) {
                assert!(seen.insert((thread, number)), "{thread}.{number} is there twice");
                counts[thread] += 1;
            }
        }
        assert!(seen.iter().all(|&(thread, number)| number < counts[thread]), "a function is missing");
        counts
    }

    pub(crate) fn clean(&self) {
        // A kill can come in the moment in which a dump has two names.
        for directory in self.dumps().iter().map(|dump| dump.parent().unwrap()).collect::<HashSet<_>>() {
            fs::remove_dir_all(directory).unwrap();
        }
        fs::remove_file(self.scratch.path("returned")).unwrap();
    }
}

/// The thread and number of each function. Reads as perf does, which does not recover from damage: from record
/// to record, up to a size of 0.
fn functions(path: &Path) -> Vec<(usize, u64)> {
    let bytes = fs::read(path).unwrap();
    let dump = Dump::parse(&bytes).unwrap();
    let pid = dump.header().pid;
    assert_eq!(path.file_name().unwrap().to_string_lossy(), format!("jit-{pid}.dump"));
    let (mut offset, mut time, mut records) = (40, 0, Vec::new());
    while bytes.get(offset + 4..offset + 8).is_some_and(|size| size != [0; 4]) {
        let entry = dump.record_at(offset as u64).unwrap_or_else(|| panic!("a torn record at {offset}"));
        assert!(entry.timestamp >= time, "time goes back at {offset}");
        (offset, time) = (offset + entry.size as usize, entry.timestamp);
        records.push(entry.record);
    }
    assert_eq!(dump.records().map(Result::unwrap).count(), records.len(), "our reader sees other records");

    // A shadow is an empty unwinding record and a load.
    records.retain(|record| match record {
        Record::UnwindingInfo(info) => !info.eh_frame.is_empty() || !info.eh_frame_hdr.is_empty(),
        _ => !matches!(record, Record::Shadow(_)),
    });
    records.pop_if(|last| matches!(last, Record::Logging(_)));
    let groups = records.chunks(3).map(|group| {
        let [Record::DebugInfo(lines), Record::UnwindingInfo(_), Record::Load(load)] = group else {
            panic!("a broken group: {group:?}")
        };
        let (thread, number) = str::from_utf8(load.name).unwrap().split_once('.').unwrap();
        let number: u64 = number.parse().unwrap();
        assert!(load.code == vec![1 + (number % 255) as u8; 16 + (number * 37 % 1000) as usize]);
        let first = lines.entries().next().unwrap();
        assert_eq!((first.code_addr, first.file, first.line.into()), (load.code_addr, load.name, number + 1));
        assert_eq!(load.pid, pid);
        (thread.parse().unwrap(), number)
    });
    groups.collect()
}

/// Whether the last record ends where the file does.
pub(crate) fn is_trimmed(path: &Path) -> bool {
    let bytes = fs::read(path).unwrap();
    let last = Dump::parse(&bytes).unwrap().records().last().unwrap().unwrap();
    last.offset + u64::from(last.size) == bytes.len() as u64
}

/// What the last record says about logging, if anything, and where the records before it end.
pub(crate) fn last_word(path: &Path) -> (Option<Logging>, u64) {
    let bytes = fs::read(path).unwrap();
    match Dump::parse(&bytes).unwrap().records().last().unwrap().unwrap() {
        Entry { record: Record::Logging(reason), offset, .. } => (Some(reason), offset),
        _ => (None, bytes.len() as u64),
    }
}
