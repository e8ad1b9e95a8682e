//! Packs a recording with all that another machine needs to read it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{InFile, Result};
use crate::jit::Format;
use crate::native::{KALLSYMS, build_id_path};
use crate::roots::{ARCHIVE_NOTE, ARCHIVE_ROOT, relative};
use crate::session::Session;
use crate::staged::StagedFile;
use crate::{Options, Summary};

const RECORDING: &str = "perf.data";
const NOTE: &str = "\
A perf recording, packed by `jitperf archive`. root/ stands for / of the recorded machine.

    jitperf report -i perf.data
    perf report -i perf.data --symfs root    # if it was converted with `jitperf inject`
";

/// Writes a tar file with `perf.data`, and under `root/` the dumps, ELF files, binaries and vDSO that it
/// needs. The name chooses the compression: `.gz` or `.tgz`, `.zst`, or none.
pub fn archive(input: &Path, output: &Path, options: &Options) -> Result<Summary> {
    let session = Session::open(input, options)?;
    let mut staged = StagedFile::create(output, &session.recording)?;
    let mut has_kernel_frames = false;
    let walked = session.walk(|(_, unwound)| {
        has_kernel_frames |= unwound.is_some_and(|(_, unwinder)| !unwinder.stack.kernel.is_empty());
        Ok(())
    })?;
    let kernel = if has_kernel_frames { session.kernel_symbols().text } else { String::new() };

    let mut members = members(&session, &walked.reached_files);
    members.extend((!kernel.is_empty()).then(|| (in_root(Path::new(KALLSYMS)), kernel.as_bytes())));
    let file = BufWriter::new(&staged.file);
    let written = match output.extension().and_then(|extension| extension.to_str()) {
        Some("gz" | "tgz") => {
            pack(flate2::write::GzEncoder::new(file, flate2::Compression::fast()), &members)
                .and_then(|out| out.finish())
        }
        Some("zst" | "tzst") => zstd::Encoder::new(file, 0).and_then(|out| pack(out, &members)?.finish()),
        _ => pack(file, &members),
    };
    written.and_then(|mut file| file.flush()).in_file(output)?;
    staged.commit()?;
    Ok(walked.summary)
}

fn in_root(path: &Path) -> PathBuf {
    Path::new(ARCHIVE_ROOT).join(relative(path))
}

fn members<'a>(session: &'a Session, reached_files: &[usize]) -> BTreeMap<PathBuf, &'a [u8]> {
    let mut members = BTreeMap::from([(PathBuf::from(ARCHIVE_NOTE), NOTE.as_bytes())]);
    for stream in &session.recording.streams {
        let in_directory = stream.path.file_name().filter(|_| stream.path != session.recording.path);
        members.insert(
            PathBuf::from_iter([RECORDING.as_ref()].into_iter().chain(in_directory)),
            &stream.contents,
        );
    }
    for source in &session.jit.sources {
        let bytes = match &source.format {
            Format::Dump(dump) => &*dump.contents,
            Format::PerfMap(map) => &map.bytes,
        };
        members.insert(in_root(&source.recorded_path), bytes);
    }
    for (file, binary) in
        reached_files.iter().filter_map(|&file| Some((&session.processes.files[file], session.binary(file)?)))
    {
        let at_path = *members.entry(in_root(&file.path)).or_insert(&binary.contents);
        let Some(id) = &binary.build_id else { continue };
        // Two versions of a file can have had one path.
        if at_path != &*binary.contents {
            members.insert(in_root(&build_id_path(id, "")), &binary.contents);
        }
        members.extend(binary.debug_file().map(|debug| (in_root(&build_id_path(id, ".debug")), &**debug)));
    }
    members
}

fn pack<W: Write>(out: W, members: &BTreeMap<PathBuf, &[u8]>) -> io::Result<W> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut builder = tar::Builder::new(out);
    for (path, &bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(now);
        builder.append_data(&mut header, path, bytes)?;
    }
    builder.into_inner()
}
