//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use jitperf_target::whole_file;

use crate::{Error, Format, Report};

/// A name that ends in `.gz` gets gzip, unless the format has that already.
pub(crate) fn save_as(
    format: Format,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    save(path, |out| write_packed(format, path, out, write))
}

/// As [`Report::save`], but whatever has that name is replaced, and not opened.
pub fn replace(report: &Report<'_>, format: Format, path: &Path) -> io::Result<()> {
    replace_with(path, |out| write_packed(format, path, out, |out| report.write(format, out)))
}

fn write_packed(
    format: Format,
    path: &Path,
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let is_packed = !format.is_gzip() && path.extension().is_some_and(|ending| ending == "gz");
    if is_packed { gzip(out, write) } else { write(out) }
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let result = match fs::metadata(path) {
        // A pipe or a device must be written to, not replaced.
        Ok(metadata) if !metadata.is_file() => File::create(path).and_then(|mut file| write(&mut file)),
        Ok(_) if is_recording(path) => return Err(Error::OutputIsRecording(path.to_owned())),
        Ok(_) => fs::canonicalize(path).and_then(|target| replace_with(&target, write)),
        Err(_) => replace_with(path, write),
    };
    result.map_err(|error| Error::Write(path.to_owned(), error))
}

fn is_recording(path: &Path) -> bool {
    let mut magic = [0; 8];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"PERFILE2" | b"2ELIFREP")
}

fn replace_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    whole_file::write(path, ".jitperf-*", 0o666, |file| write(file))
}

pub(crate) fn gzip(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut encoder = GzEncoder::new(out, Compression::default());
    write(&mut encoder)?;
    encoder.try_finish()
}
