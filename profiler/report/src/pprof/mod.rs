//! pprof's `profile.proto`, which fleet profilers such as Parca and Pyroscope take in.

mod file;
mod messages;
mod read;
mod runtimes;
mod write;

pub(crate) use self::file::PprofFile;
pub(crate) use self::read::Merger;
pub(crate) use self::write::write;
