//! A folder in which each period appears whole.

use std::collections::VecDeque;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jitperf_report::internal::{period_files, period_name};

use super::Period;
use super::outbox::{Failure, Outlet};

/// Always the same, so that a recorder that is killed leaves nothing that piles up.
const PARTIAL: &str = ".jitperf-partial";

pub(super) struct Folder {
    path: PathBuf,
    /// The most periods, and those that there are, oldest first.
    kept: Option<(usize, VecDeque<PathBuf>)>,
    _lock: File,
}

impl Folder {
    pub(super) fn open(path: &Path, keep: Option<usize>) -> Result<Self> {
        let open = || {
            fs::create_dir_all(path)?;
            let lock = File::open(path)?;
            ensure!(
                !matches!(lock.try_lock(), Err(TryLockError::WouldBlock)),
                "another recorder is using it"
            );
            rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
            let kept = keep.map(|most| period_files(path).map(|files| (most, files.into()))).transpose()?;
            Ok(Self { path: path.to_owned(), kept, _lock: lock })
        };
        open().with_context(|| format!("cannot write periods to the folder {}", path.display()))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let partial = self.path.join(PARTIAL);
        let _ = fs::remove_file(&partial);
        let written = File::create_new(&partial)
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.and_then(|()| fs::rename(&partial, path)).inspect_err(|_| drop(fs::remove_file(&partial)))
    }
}

impl Outlet for Folder {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// An old period goes only once a new one is safe.
    fn deliver(&mut self, period: &Period) -> Result<(), Failure> {
        let path = self.path.join(period_name(period.start));
        self.write(&path, &period.pprof).map_err(|error| Failure::Passing(error.to_string()))?;
        if let Some((most, files)) = &mut self.kept {
            files.push_back(path);
            files.drain(..files.len().saturating_sub(*most)).for_each(|old| drop(fs::remove_file(old)));
        }
        Ok(())
    }
}
