//! The paths of the copies that a converted recording keeps of binaries: `NAME.jit/copies/KEY/ORIGINAL/PATH`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitperf_code::roots::relative;
use jitperf_code::text::hex;
use jitperf_perf_data::FileIdentity;

/// The name of the directory with a converted recording's ELF files is the recording's name with this suffix.
pub const IMAGE_DIRECTORY_SUFFIX: &str = ".jit";
/// In that directory, the folder for copies of binaries that are not, or no longer, at their paths.
pub const COPIES: &str = "copies";

/// Which version of which file a copy is of.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct CopyName {
    /// The [`copy_key`], in hexadecimal.
    key: String,
    pub(crate) original: PathBuf,
}

impl CopyName {
    pub(crate) fn new(original: &Path, identity: &FileIdentity) -> Self {
        Self { key: hex(&copy_key(identity)), original: original.to_owned() }
    }

    /// `None` if the path is not that of a copy.
    pub(crate) fn parse(path: &Path) -> Option<Self> {
        let from_images_on = within_images(path)?;
        let mut parts = from_images_on.iter().skip(1);
        if parts.next()? != COPIES {
            return None;
        }
        let key = parts.next()?.to_str()?.to_owned();
        let mut original = PathBuf::from("/");
        original.extend(parts);
        Some(Self { key, original })
    }

    pub(crate) fn path_in(&self, image_directory: &Path) -> PathBuf {
        image_directory.join(COPIES).join(&self.key).join(relative(&self.original))
    }
}

/// What a copy of a file is known by: the build id, or failing that the device and the inode.
pub fn copy_key(identity: &FileIdentity) -> Vec<u8> {
    match identity {
        FileIdentity::BuildId(id) => id.clone(),
        FileIdentity::Inode { major, minor, inode } => {
            [&major.to_be_bytes()[..], &minor.to_be_bytes(), &inode.to_be_bytes()].concat()
        }
        FileIdentity::Unknown => vec![0],
    }
}

/// The end of a path, from the directory of images on. That finds the file beside a recording that has moved.
pub fn within_images(path: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().collect();
    let start =
        parts.iter().rposition(|part| part.as_bytes().ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes()))?;
    Some(parts[start..].iter().collect())
}
