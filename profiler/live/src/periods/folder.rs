//! A folder in which each period appears whole.

use std::collections::VecDeque;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jitperf_report::{period_files, period_name};

use super::EncodedPeriod;
use super::outbox::{DeliveryFailure, Outlet};

/// The name of the period that is being written. It is always the same, so that a recorder that is killed leaves nothing that piles up.
const PARTIAL: &str = ".jitperf-partial";

pub(super) struct PeriodFolder {
    path: PathBuf,
    /// The most periods to keep.
    keep: Option<usize>,
    /// With `keep`, the periods that there are, oldest first.
    kept: VecDeque<PathBuf>,
    /// The folder, while we hold the lock on it.
    locked: Option<File>,
}

impl PeriodFolder {
    pub(super) fn new(path: &Path, keep: Option<usize>) -> Self {
        Self { path: path.to_owned(), keep, kept: VecDeque::new(), locked: None }
    }

    /// Makes the folder and locks it, unless that has been done and it has not been removed or replaced since.
    pub(super) fn claim(&mut self) -> Result<()> {
        if self.is_still_locked() {
            return Ok(());
        }
        self.locked = None;
        let folder = self
            .lock()
            .with_context(|| format!("cannot write periods to the folder {}", self.path.display()))?;
        self.locked = Some(folder);
        Ok(())
    }

    fn is_still_locked(&self) -> bool {
        let Some(locked) = &self.locked else { return false };
        let identity =
            |metadata: io::Result<fs::Metadata>| metadata.ok().map(|folder| (folder.dev(), folder.ino()));
        identity(locked.metadata()) == identity(self.path.metadata())
    }

    fn lock(&mut self) -> Result<File> {
        ensure!(self.path.is_dir() || !self.path.exists(), "it is a file");
        fs::create_dir_all(&self.path)?;
        let folder = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(&self.path)?;
        ensure!(!matches!(folder.try_lock(), Err(TryLockError::WouldBlock)), "another recorder is using it");
        rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK)?;
        if self.keep.is_some() {
            self.kept = period_files(&self.path)?.into();
        }
        Ok(folder)
    }
}

impl Outlet for PeriodFolder {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// An old period is removed only once a new period is on the disk.
    fn deliver(&mut self, period: &EncodedPeriod, pprof: &[u8]) -> Result<(), DeliveryFailure> {
        self.claim().map_err(|error| DeliveryFailure::unreachable(&error.root_cause().to_string()))?;
        let path = self.path.join(period_name(period.start));
        let write_and_sync = |file: &mut File| {
            file.write_all(pprof)?;
            file.sync_all()
        };
        jitperf_target::whole_file::write(&path, PARTIAL, 0o666, write_and_sync)
            .map_err(|error| DeliveryFailure::unreachable(&error.to_string()))?;
        if let Some(most) = self.keep {
            self.kept.push_back(path);
            for old in self.kept.drain(..self.kept.len().saturating_sub(most)) {
                // Somebody else may have removed the file.
                let _ = fs::remove_file(old);
            }
        }
        Ok(())
    }
}
