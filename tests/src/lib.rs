//! What the tests share: finding tools, running them in a scratch directory, and reading perf's stacks.

mod background;
mod chain;
mod litter;
mod perf;
mod recorded;
mod runtimes;
mod scratch;
mod stacks;
mod tools;
mod toy;
mod viewers;

pub use background::{Background, let_run, process_status, wait_for};
pub use chain::{Chain, function_of};
pub use litter::remove_litter;
pub use perf::Perf;
pub use recorded::RecordedSample;
pub use runtimes::{CALM, calls_on};
pub use scratch::{Run, Scratch};
pub use stacks::{Score, ShownSample};
pub use tools::{built, corpus, needs_root, project, require_programs_of, tool};
pub use toy::Toy;
pub use viewers::{hotspot_inlined_samples, hotspot_samples, samply_functions};
