//! Writes a file of jitperf's own so that it appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Has `fill` write a temporary file beside `path`, and then renames that file to `path`. Whatever had the name is
/// replaced, and not opened. After an error, the temporary file is removed.
///
/// A `*` in `temporary_name` stands for random characters, so that several writers can work at once. A name without a
/// `*` is for a single writer, and replaces the file that a killed run has left. The umask applies to `mode`. Nothing is
/// synced to the disk, unless `fill` does so.
pub fn write(
    path: &Path,
    temporary_name: &str,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(mode));
    if let Some((prefix, suffix)) = temporary_name.split_once('*') {
        builder.prefix(prefix).suffix(suffix);
    } else {
        builder.prefix(temporary_name).rand_bytes(0);
        let _ = fs::remove_file(directory.join(temporary_name));
    }
    let mut file = builder.tempfile_in(directory)?;
    fill(file.as_file_mut())?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failure_leaves_the_old_file_and_nothing_else() {
        for temporary_name in ["partial", "partial-*.so"] {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("file");
            write(&path, temporary_name, 0o600, |file| file.write_all(b"old")).unwrap();
            let fail_halfway = |file: &mut File| {
                file.write_all(b"new")?;
                Err(io::Error::other("full"))
            };
            assert!(write(&path, temporary_name, 0o600, fail_halfway).is_err());
            assert_eq!(fs::read(&path).unwrap(), b"old");
            assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
        }
    }

    #[test]
    fn a_fixed_name_replaces_what_a_killed_run_has_left() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("partial"), "left").unwrap();
        let path = directory.path().join("file");
        write(&path, "partial", 0o600, |file| file.write_all(b"new")).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
