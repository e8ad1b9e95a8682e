//! Another process's memory. Whatever is read may be nonsense, and may change at any moment.

use std::fs::File;
use std::io;

pub use crate::sys::read_memory as read;

/// Opens the whole address space as a file. Unlike [`read`], the file also reaches pages that the process itself may not read.
pub fn open(pid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/mem"))
}

/// Like [`open`], but for writing too. The file stays tied to the program that the process is running now.
pub fn open_for_writing(pid: u32) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}
