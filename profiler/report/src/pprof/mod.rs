//! pprof's `profile.proto`, which fleet profilers such as Parca and Pyroscope take in.

mod messages;
mod period;
mod read;
mod runtimes;
mod write;

pub(crate) use self::period::Period;
pub(crate) use self::read::Merger;
pub(crate) use self::write::write;
