//! Recognises an interpreter's dispatch loop, also in a binary that has been stripped.

use jitperf_code::Module;
use jitperf_engine::{FrameRole, LocatedCode, Location, RuntimeId};

/// A dispatch table has an address in the loop for each kind of instruction. No interpreter has fewer kinds than this.
const FEWEST_INSTRUCTIONS: usize = 64;

/// The role of a location in the runtime whose dispatch loop has this name.
pub(crate) fn role_by_dispatch_loop(location: &Location, runtime: RuntimeId, name: &str) -> FrameRole {
    let LocatedCode::Native(binary, address) = &location.code else { return FrameRole::Ordinary };
    if location.runtime_of_binary() != Some(runtime) {
        return FrameRole::Ordinary;
    }
    location.role_in(runtime, || {
        let is_loop = match binary.raw_name_at(*address) {
            // The compiler may have split the loop into parts such as `.cold`.
            Some(symbol) => symbol.split('.').next() == Some(name),
            None => binary.labels_taken_around(*address) >= FEWEST_INSTRUCTIONS,
        };
        if is_loop { FrameRole::DispatchLoop } else { FrameRole::Ordinary }
    })
}
