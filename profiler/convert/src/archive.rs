//! `jitperf archive`: packs a recording with all that another machine needs to read it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use bytes::Bytes;
use jitperf_code::roots::{ARCHIVE_NOTE, ARCHIVE_ROOT, relative};
use jitperf_code::{KALLSYMS, ModuleId, build_id_path};
use jitperf_engine::{LocatedCode, MappedFile, Sink, Unwound};
use jitperf_perf_data::Recording;
use jitperf_profile::{InFile, ReadOptions, Result, Summary, summarise};

use crate::staged::StagedFile;

/// The contents of the archive, by path.
type Members = BTreeMap<PathBuf, Bytes>;

const RECORDING: &str = "perf.data";
const NOTE: &str = "\
A perf recording, packed by `jitperf archive`. root/ stands for / of the recorded machine.

    jitperf report -i perf.data
    perf report -i perf.data --symfs root    # if it was converted with `jitperf inject`
";

/// Writes a tar file with `perf.data`, and under `root/` the dumps, ELF files, binaries and vDSO that it
/// needs. The name chooses the compression: `.gz` or `.tgz`, `.zst`, or none.
pub fn archive(input: &Path, output: &Path, options: &ReadOptions) -> Result<Summary> {
    let recording = Recording::open(input)?;
    let replay = options.replay(&recording)?;
    let staged = StagedFile::create(output, Some(&recording))?;
    let mut members = Members::from([(ARCHIVE_NOTE.into(), NOTE.into())]);
    for (path, bytes) in recording.files() {
        // A recording can be a directory of files.
        let name = match path.file_name() {
            Some(name) if path != recording.path => Path::new(RECORDING).join(name),
            _ => PathBuf::from(RECORDING),
        };
        members.insert(name, bytes.clone());
    }
    for (path, bytes) in replay.log_files() {
        members.insert(in_root(path), bytes.clone());
    }

    let read_kernel_symbols = replay.kernel_symbols();
    let mut sampled = SampledFiles::default();
    let census = options.unwind(replay, &mut sampled);
    for file in sampled.binaries.values() {
        add_binary(&mut members, file);
    }
    if sampled.has_kernel {
        let text = read_kernel_symbols().text;
        if !text.is_empty() {
            members.insert(in_root(Path::new(KALLSYMS)), text.into());
        }
    }

    write_compressed(staged.file(), output, &members).in_file(output)?;
    staged.commit()?;
    Ok(summarise(census, &recording.path, &recording.schema))
}

/// The extension of `name` chooses the compression.
fn write_compressed(file: &File, name: &Path, members: &Members) -> io::Result<()> {
    let file = BufWriter::new(file);
    let mut file = match name.extension().and_then(|extension| extension.to_str()) {
        Some("gz" | "tgz") => {
            pack(flate2::write::GzEncoder::new(file, flate2::Compression::fast()), members)?.finish()?
        }
        Some("zst" | "tzst") => pack(zstd::Encoder::new(file, 0)?, members)?.finish()?,
        _ => pack(file, members)?,
    };
    file.flush()
}

fn in_root(path: &Path) -> PathBuf {
    Path::new(ARCHIVE_ROOT).join(relative(path))
}

/// What the stacks pass through.
#[derive(Default)]
struct SampledFiles {
    binaries: BTreeMap<ModuleId, Rc<MappedFile>>,
    has_kernel: bool,
}

impl Sink for SampledFiles {
    fn sample(&mut self, Unwound { stack, .. }: &Unwound<'_>) {
        self.has_kernel |= !stack.kernel.is_empty();
        let native = stack.frames.iter().filter(|location| matches!(location.code, LocatedCode::Native(..)));
        for mapping in native.filter_map(|location| location.mapping.as_ref()) {
            self.binaries.entry(mapping.file.id).or_insert_with(|| Rc::clone(&mapping.file));
        }
    }
}

fn add_binary(members: &mut Members, file: &MappedFile) {
    let Some(binary) = file.binary() else { return };
    let at_path = members.entry(in_root(&file.recorded_path)).or_insert_with(|| binary.contents.clone());
    // Two versions of a file can have had one path.
    if let Some(id) = &binary.build_id
        && *at_path != binary.contents
    {
        members.insert(in_root(&build_id_path(id, "")), binary.contents.clone());
    }
    if let Some(debug) = binary.debug_file() {
        let path = match &binary.build_id {
            Some(id) => build_id_path(id, ".debug"),
            None => debug.recorded_path.clone(),
        };
        members.insert(in_root(&path), debug.contents.clone());
    }
}

fn pack<W: Write>(out: W, members: &Members) -> io::Result<W> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut builder = tar::Builder::new(out);
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(now);
        builder.append_data(&mut header, path, &**bytes)?;
    }
    builder.into_inner()
}
