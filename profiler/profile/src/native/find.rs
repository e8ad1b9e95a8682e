//! Finds the very file that was mapped. Another version of it would give wrong names and stacks.

use std::cell::OnceCell;
use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Binary, vdso};
use crate::contents::Contents;
use crate::mapped_file::{Backing, MappedFile};
use crate::roots::Roots;
use crate::text::hex;

/// The binary of each mapped file, opened when it is first needed.
pub(crate) struct Binaries {
    roots: Roots,
    /// Whether the recording was made under the kernel that is running now.
    pub(crate) same_kernel: bool,
    opened: Vec<OnceCell<Option<Binary>>>,
}

impl Binaries {
    pub(crate) fn new(roots: Roots, os_release: Option<&str>, file_count: usize) -> Self {
        let running = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let same_kernel = os_release.map_or(roots.stand_ins.is_empty(), |release| release == running.trim());
        Self { roots, same_kernel, opened: std::iter::repeat_with(OnceCell::new).take(file_count).collect() }
    }

    /// `index` is the file's place in the recording's list.
    pub(crate) fn get(&self, index: usize, file: &MappedFile) -> Option<&Binary> {
        self.opened[index].get_or_init(|| self.find(file)).as_ref()
    }

    fn find(&self, file: &MappedFile) -> Option<Binary> {
        if matches!(file.backing, Backing::Memory | Backing::Marker(_)) {
            return None;
        }
        let matches = |binary: &Binary| match (&file.build_id, &binary.build_id) {
            (Some(recorded), Some(actual)) => same_build_id(recorded, actual),
            (recorded, _) => recorded.is_none(),
        };
        let opened = self.candidates(file).into_iter().filter_map(|path| Contents::open(&path).ok());
        let running_vdso =
            (file.backing == Backing::Vdso && (self.same_kernel || file.build_id.is_some())).then(vdso::read);
        let mut binary = opened.chain(running_vdso.flatten()).filter_map(Binary::parse).find(matches)?;
        if let Some(id) = &binary.build_id {
            binary.debug_paths = self.roots.everywhere(&build_id_path(id, ".debug")).collect();
        }
        Some(binary)
    }

    fn candidates(&self, file: &MappedFile) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.roots.copies_of(&file.path).collect();
        if file.backing != Backing::Vdso && (file.build_id.is_some() || self.may_be_in_place(file)) {
            paths.push(file.path.clone());
        }
        if file.backing == Backing::Image {
            // The recording may have been moved together with its directory of images.
            let parts: Vec<_> = file.path.iter().collect();
            paths.push(self.roots.beside.join(PathBuf::from_iter(&parts[parts.len().saturating_sub(2)..])));
        }
        if let Some(id) = &file.build_id {
            paths.extend(self.roots.everywhere(&build_id_path(id, "")));
            let cache = env::var_os("PERF_BUILDID_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug")));
            let entry = cache.map(|cache| cache.join(".build-id").join(split_hex(id)));
            paths.extend(entry.into_iter().flat_map(|entry| [entry.join("elf"), entry.join("vdso"), entry]));
        }
        paths
    }

    /// With no build id to go by, the inode tells whether the file at the recorded path is still the same.
    fn may_be_in_place(&self, file: &MappedFile) -> bool {
        let is_this_machine = self.roots.stand_ins.is_empty();
        let (Some((major, minor, inode)), Ok(metadata)) = (file.inode, file.path.metadata()) else {
            return is_this_machine;
        };
        let device = metadata.dev();
        let same_device =
            (major, minor) == ((device >> 8 & 0xfff) as u32, (device & 0xff | device >> 12 & 0xfff00) as u32);
        // Overlay file systems report other numbers to `stat` than to perf.
        if same_device { metadata.ino() == inode } else { is_this_machine }
    }
}

/// Old perfs pad short ids with zeros, and all cut long ones to 20 bytes.
fn same_build_id(recorded: &[u8], actual: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<u8, 20, _>(|index| id.get(index).copied().unwrap_or(0));
    padded(recorded) == padded(actual)
}

fn split_hex(id: &[u8]) -> String {
    let (first, rest) = id.split_at(id.len().min(1));
    format!("{}/{}", hex(first), hex(rest))
}

/// Where distributions keep a binary, or with the suffix `.debug` its debug file.
pub(crate) fn build_id_path(id: &[u8], suffix: &str) -> PathBuf {
    Path::new("/usr/lib/debug/.build-id").join(split_hex(id) + suffix)
}
