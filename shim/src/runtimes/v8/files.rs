//! The files after which this process's scripts are named.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jitperf_lines::SourceFiles;

/// A larger file is taken to be what has run.
const LARGEST_FILE: u64 = 64 << 20;

pub(super) struct OwnFiles;

impl SourceFiles for OwnFiles {
    fn size(&self, path: &Path) -> Option<u64> {
        fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let size = self.size(path).filter(|&size| size <= LARGEST_FILE)?;
        // The path may lead to a pipe by now.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).ok()?;
        file.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}
