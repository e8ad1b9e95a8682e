//! The only code that opens or writes the files of another process.
//!
//! The recorder may be root, and the process may be hostile: it chooses its paths, and the type and size of the
//! files there. So a [`Target`]
//!
//! - resolves every path inside the process's own root, links and `..` included;
//! - looks for files, and makes and removes them, as the process's user;
//! - opens only regular files, without waiting;
//! - accepts a file that only its name ties to the process, such as a perf map, only if the file's owner could have
//!   changed the process anyway.
//!
//! [`contents`] reads files with bounds on their size, and survives a file that shrinks. [`procfs`] and [`memory`] read
//! what the kernel knows of a process. [`whole_file`] writes the files that are jitperf's own.

pub mod contents;
mod ending;
mod handle;
mod inode;
pub mod memory;
pub mod procfs;
mod root;
mod sys;
mod target;
mod user;
mod view;
pub mod whole_file;
mod writing;

pub use ending::Ending;
pub use inode::Inode;
pub use root::Root;
pub use target::Target;
pub use writing::Temporary;
