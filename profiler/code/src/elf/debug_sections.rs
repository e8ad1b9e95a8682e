//! Reads a debug section, which may be compressed.
//!
//! The `compression` feature of `object` would do this, but brings a second zstd decoder into the build.

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

/// A compressed section states its own size, and the file is not trusted.
const MAX_DECOMPRESSED_SIZE: u64 = 2 << 30;

/// The contents of a section such as `.debug_line`. Returns `None` if the section is missing, damaged or too large.
pub(super) fn read(file: &Bytes, name: &str) -> Option<Bytes> {
    let elf = object::File::parse(&**file).ok()?;
    let stored = find(&elf, name)?.compressed_data().ok()?;
    if stored.format == CompressionFormat::None {
        Some(file.slice_ref(stored.data))
    } else {
        decompress(stored).map(Bytes::from)
    }
}

pub(super) fn exists(file: &[u8], name: &str) -> bool {
    object::File::parse(file).is_ok_and(|elf| find(&elf, name).is_some())
}

/// In GNU's older format, a compressed `.debug_line` is named `.zdebug_line`.
fn find<'data, 'file>(elf: &'file object::File<'data>, name: &str) -> Option<object::Section<'data, 'file>> {
    elf.section_by_name(name)
        .or_else(|| elf.section_by_name(&format!(".zdebug_{}", name.strip_prefix(".debug_")?)))
}

fn decompress(stored: CompressedData<'_>) -> Option<Vec<u8>> {
    if stored.uncompressed_size > MAX_DECOMPRESSED_SIZE {
        return None;
    }
    let size = usize::try_from(stored.uncompressed_size).ok()?;
    // Neither decoder writes beyond the vector's capacity.
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).ok()?;
    match stored.format {
        CompressionFormat::Zlib => {
            let has_zlib_header = true;
            Decompress::new(has_zlib_header)
                .decompress_vec(stored.data, &mut bytes, FlushDecompress::Finish)
                .ok()?;
        }
        CompressionFormat::Zstandard => {
            zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(stored.data, &mut bytes).ok()?;
        }
        _ => return None,
    }
    (bytes.len() == size).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_section_is_decompressed_up_to_the_size_that_it_states() {
        let plain = b"lines and names ".repeat(100);
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        zlib.write_all(&plain).unwrap();
        let zlib = zlib.finish().unwrap();
        let zstd = zstd::bulk::compress(&plain, 1).unwrap();
        let size = plain.len() as u64;
        for (format, data) in [(CompressionFormat::Zlib, &zlib), (CompressionFormat::Zstandard, &zstd)] {
            let with_size =
                |uncompressed_size| decompress(CompressedData { format, data, uncompressed_size });
            assert_eq!(with_size(size).as_ref(), Some(&plain), "{format:?}");
            assert!(with_size(10).is_none_or(|bytes| bytes.len() == 10), "{format:?}");
            assert_eq!(with_size(size + 1), None, "{format:?}");
            assert_eq!(with_size(u64::MAX), None, "{format:?}");
        }
    }
}
