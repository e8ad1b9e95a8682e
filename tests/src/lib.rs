//! What the tests share: finding tools, running them in a scratch directory, and judging stacks.

mod background;
mod chain;
mod hotspot;
mod litter;
mod names;
mod perf;
mod recorded;
mod runtimes;
mod samply;
mod score;
mod scratch;
mod stacks;
mod tools;
mod toy;

pub use background::{Background, let_run, process_status, wait_for};
pub use chain::Chain;
pub use hotspot::{hotspot_inlined_samples, hotspot_samples};
pub use litter::remove_litter;
pub use names::function_of;
pub use perf::Perf;
pub use recorded::RecordedSample;
pub use runtimes::{CALM, calls_on};
pub use samply::samply_functions;
pub use score::Score;
pub use scratch::{Run, SOURCES, Scratch};
pub use stacks::{ShownSample, has_warning};
pub use tools::{built, corpus, needs_cranelift, needs_root, project, require_programs_of, tool};
pub use toy::Toy;
