//! The files that a recording leaves. Each is checked before the program starts, and none replaces a file of another
//! kind.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jitperf_code::roots::{directory_of, with_suffix};
use jitperf_convert::StagedFile;
use jitperf_perf_data::Recording;
use jitperf_report::{Format, Report};
use jitperf_target::contents;

use crate::{Messages, RecordOptions};

/// The suffix of the earlier recording.
const OLD: &str = ".old";
/// The suffix of the earlier recording, if its run failed and the run before that did not.
const FAILED: &str = ".failed";

/// A kind of file, which is recognised by its first bytes.
struct OutputKind {
    name: &'static str,
    starts: &'static [&'static [u8]],
}

const RECORDING: OutputKind = OutputKind { name: "a recording", starts: &[b"PERFILE2", b"2ELIFREP"] };
const PICTURE: OutputKind = OutputKind { name: "a flame graph", starts: &[b"<?xml", b"<svg"] };
const PACKED_PICTURE: OutputKind = OutputKind { name: "a flame graph", starts: &[b"\x1f\x8b"] };

pub(crate) struct Outputs<'a> {
    recording: &'a Path,
    pub(crate) staged: StagedFile,
    pub(crate) flamegraph: Flamegraph,
}

pub(crate) struct Flamegraph {
    /// The path as the user has given it.
    pub(crate) name: PathBuf,
    place: FlamegraphPlace,
}

enum FlamegraphPlace {
    /// A regular file. If the user has named a link, this is its target.
    File(PathBuf),
    /// A pipe or a device that the user has named.
    Stream(File),
}

impl<'a> Outputs<'a> {
    /// Checks that the files can be written, and creates the recording under a temporary name.
    pub(crate) fn claim(options: &'a RecordOptions) -> Result<Self> {
        let recording = &*options.output;
        let is_file_name = recording != "-" && recording.file_name().is_some();
        ensure!(is_file_name, "the recording must be a regular file, which {} is not", recording.display());
        let recordings = ["", OLD, FAILED].map(|suffix| with_suffix(recording, suffix));
        for path in &recordings {
            require_replaceable(path, &RECORDING, "-o")?;
        }
        let flamegraph = Flamegraph::claim(options)?;
        if let FlamegraphPlace::File(place) = &flamegraph.place {
            let place = in_real_folder(place)?;
            let is_taken = recordings.iter().any(|path| in_real_folder(path).is_ok_and(|path| path == place));
            ensure!(!is_taken, "the flame graph and the recording need different names");
        }
        Ok(Self { recording, staged: StagedFile::create(recording, None)?, flamegraph })
    }

    /// Gives the new recording its name. Until then, a command that cannot start leaves an earlier recording in place.
    pub(crate) fn publish(&self, messages: &mut Messages) {
        if let Err(error) = self.keep_previous(messages).and_then(|()| Ok(self.staged.commit()?)) {
            messages.warn(format_args!("the recording will get another name: {error:#}"));
        }
    }

    /// Renames the earlier recording. A failed run never replaces the last good recording.
    fn keep_previous(&self, messages: &mut Messages) -> Result<()> {
        if !self.recording.metadata().is_ok_and(|found| found.len() > 0) {
            return Ok(());
        }
        let old = with_suffix(self.recording, OLD);
        let spares_old = !is_of_a_good_run(self.recording) && is_of_a_good_run(&old);
        let name = if spares_old { with_suffix(self.recording, FAILED) } else { old.clone() };
        fs::rename(self.recording, &name)
            .with_context(|| format!("cannot keep the earlier one as {}", name.display()))?;
        if spares_old {
            let (name, old) = (name.display(), old.display());
            messages.say(format_args!(
                "the last run failed, and is now {name}; {old} is still the last good one"
            ));
        }
        Ok(())
    }

    /// Makes sure that the recording has a name, and returns its path. The program may have moved or removed it, as `make clean` does.
    pub(crate) fn secure(&self, messages: &mut Messages) -> Result<PathBuf> {
        let moved = self.staged.recover()?;
        let place = moved.as_deref().unwrap_or(self.recording);
        ensure!(
            Recording::open(place).is_ok(),
            "{} is lost, since another program has overwritten it",
            place.display()
        );
        let Some(path) = moved else { return Ok(self.recording.to_owned()) };
        let (name, now) = (self.recording.display(), path.display());
        messages.warn(format_args!(
            "{name} was removed or replaced while it was written; the recording is saved as {now}"
        ));
        Ok(path)
    }
}

impl Flamegraph {
    fn claim(options: &RecordOptions) -> Result<Self> {
        let name = options.flamegraph.clone().unwrap_or_else(|| options.output.with_added_extension("svg"));
        let cannot_write = || format!("cannot write {}", name.display());
        // A link or a pipe under the default name is not the user's choice.
        let found = options.flamegraph.as_ref().and_then(|path| path.metadata().ok());
        if found.as_ref().is_some_and(|file| file.file_type().is_fifo() || file.file_type().is_char_device())
        {
            let stream = open_stream(&name).with_context(cannot_write)?;
            return Ok(Self { name, place: FlamegraphPlace::Stream(stream) });
        }
        in_real_folder(&name).with_context(|| format!("{}: no such folder", cannot_write()))?;
        // Any other path stays relative, like the recording's, in case the working directory is moved.
        let path = if found.is_some() && name.is_symlink() { name.canonicalize()? } else { name.clone() };
        let is_packed = path.extension().is_some_and(|ending| ending == "gz");
        require_replaceable(&path, if is_packed { &PACKED_PICTURE } else { &PICTURE }, "--flamegraph")?;
        Ok(Self { name, place: FlamegraphPlace::File(path) })
    }

    pub(crate) fn draw(&self, report: &Report<'_>) -> Result<()> {
        let drawn = match &self.place {
            FlamegraphPlace::File(path) => fs::create_dir_all(directory_of(path))
                .and_then(|()| jitperf_report::replace(report, Format::Svg, path)),
            FlamegraphPlace::Stream(stream) => report.write(Format::Svg, stream),
        };
        drawn.with_context(|| format!("cannot write {}", self.name.display()))
    }
}

fn is_of_a_good_run(path: &Path) -> bool {
    path.is_file() && Recording::open(path).is_ok_and(|recording| !recording.features.is_of_a_failed_run())
}

/// Opens a pipe or a device without waiting for a reader.
fn open_stream(path: &Path) -> Result<File> {
    let stream = match File::options().write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
    {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => bail!("it is a pipe that nothing reads"),
        opened => opened?,
    };
    rustix::io::ioctl_fionbio(&stream, false)?;
    Ok(stream)
}

/// The path, with every link but its last name resolved.
fn in_real_folder(path: &Path) -> std::io::Result<PathBuf> {
    Ok(directory_of(path).canonicalize()?.join(path.file_name().ok_or(ErrorKind::InvalidInput)?))
}

/// Fails if there is something at `path` that is neither empty nor of this kind. `option` chooses another name.
fn require_replaceable(path: &Path, kind: &OutputKind, option: &str) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let name = path.display();
    if found.is_symlink() {
        bail!(
            "{name} is a symbolic link, and {} must be a regular file; choose another name with {option}",
            kind.name
        );
    }
    ensure!(found.is_file(), "{} must be a regular file, which {name} is not", kind.name);
    // A file that we may not read is another user's, most likely from an earlier run under sudo.
    let start =
        contents::open_regular(path).and_then(|file| contents::copy_range(&file, 0..8)).unwrap_or_default();
    ensure!(
        start.is_empty() || kind.starts.iter().any(|known| start.starts_with(known)),
        "{name} is not {}, so it is not replaced; remove it, or choose another name with {option}",
        kind.name
    );
    Ok(())
}
