use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use bytes::Bytes;

/// The running kernel's vDSO, which is in no file, from this process's own memory.
pub(crate) fn read() -> Option<Bytes> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let range = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?;
    let (start, end) = range.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes.into())
}
