//! What the runtimes have in common whose frames a walker reads.

mod functions;
mod gaps;
mod loops;
mod outside;

pub(crate) use functions::{NameTag, bytecode_of};
pub(crate) use gaps::{WalkGaps, walk_gaps};
pub(crate) use loops::role_by_dispatch_loop;
pub(crate) use outside::{chain_from_outside, from_outside};
