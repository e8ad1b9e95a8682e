//! The raw recording: an ordinary perf.data with stack copies, which lasts until it is converted.

mod header;
mod sample;
mod synthetic;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perf_event_open_sys::bindings::{PERF_RECORD_COMM, PERF_RECORD_FORK, PERF_RECORD_SAMPLE};
use tempfile::{NamedTempFile, TempPath};

use self::header::Header;
use crate::sampler::{Request, Sampler};

pub(crate) struct RawFile {
    file: NamedTempFile,
    header: Header,
    /// The bytes of whole records in the file.
    data_size: u64,
    pending: Vec<u8>,
    /// Every process that was started while we sampled.
    started: BTreeSet<u32>,
}

impl RawFile {
    /// The file lies beside `output`, since it can be too large for a `/tmp` in memory.
    pub(crate) fn create(output: &Path, request: &Request) -> io::Result<Self> {
        let directory = output.parent().unwrap_or(output);
        let file = tempfile::Builder::new().prefix("jitperf-raw-").suffix(".data").tempfile_in(directory)?;
        let pending = if request.kernel { synthetic::kernel() } else { Vec::new() };
        Ok(Self { file, header: Header::new(request), data_size: 0, pending, started: BTreeSet::new() })
    }

    /// Describes a process that was already running, unless it has ended since.
    pub(crate) fn add_process(&mut self, pid: u32) {
        self.pending.extend(synthetic::process(pid).unwrap_or_default());
    }

    /// Moves what the sampler has into the file. After an error, the earlier rounds are still good.
    pub(crate) fn add_round(&mut self, sampler: &mut Sampler, is_last: bool) -> io::Result<()> {
        sampler.drain(|record| {
            let kind = record.u32(0);
            if kind == PERF_RECORD_SAMPLE {
                return sample::copy_trimmed(record, &mut self.pending);
            }
            if matches!(kind, PERF_RECORD_FORK | PERF_RECORD_COMM) {
                self.started.insert(record.u32(8));
            }
            record.copy(0..record.len(), &mut self.pending);
        });
        if is_last && let lost @ 1.. = sampler.unreported_lost() {
            self.pending.extend(synthetic::lost(lost));
        }
        self.flush()
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.pending.extend(synthetic::finished_round());
        let size = self.pending.len() as u64;
        // The sections follow each round and the next overwrites them, so they have room on a full disk.
        self.pending.extend(self.header.after(self.data_size + size));
        let result =
            self.file.as_file().write_all_at(&self.pending, self.header.data_offset() + self.data_size);
        self.pending.clear();
        result.map(|()| self.data_size += size)
    }

    /// Completes the file, which is removed when the path is dropped. Also returns the started processes.
    pub(crate) fn finish(self) -> io::Result<(TempPath, BTreeSet<u32>)> {
        let (end, sections) = (self.header.data_offset() + self.data_size, self.header.after(self.data_size));
        let file = self.file.as_file();
        file.set_len(end + sections.len() as u64)?;
        file.write_all_at(&sections, end)?;
        file.write_all_at(&self.header.before(self.data_size), 0)?;
        Ok((self.file.into_temp_path(), self.started))
    }
}
