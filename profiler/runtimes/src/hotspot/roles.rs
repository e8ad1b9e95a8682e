//! What a frame of generated code is to HotSpot.

use jitperf_engine::{FrameRole, LocatedCode, Location};

use super::{ID, INTERPRETER};
use crate::interface::names::starts_with_any;

/// How the names start of the stub that a resumed virtual thread returns to, and of the stub before it.
const RETURN_BARRIERS: &[&str] =
    &["cont_thaw", "cont_returnBarrier", "Cont thaw", "StubRoutines (continuation"];
/// The code through which a carrier calls a virtual thread's outermost method.
const MOUNT: &str = "jdk.internal.vm.Continuation.enterSpecial(";

pub(super) fn is_interpreter(location: &Location) -> bool {
    has_role(location, FrameRole::DispatchLoop)
}

pub(super) fn is_return_barrier(location: &Location) -> bool {
    has_role(location, FrameRole::ReturnBarrier)
}

pub(super) fn is_mount(location: &Location) -> bool {
    has_role(location, FrameRole::Trampoline)
}

fn has_role(location: &Location, role: FrameRole) -> bool {
    matches!(location.code, LocatedCode::Jit { .. }) && role_of(location) == role
}

pub(super) fn role_of(location: &Location) -> FrameRole {
    if !location.is_generated() {
        return FrameRole::Ordinary;
    }
    location.role_in(ID, || match location.raw_name() {
        Some(name) if name == INTERPRETER => FrameRole::DispatchLoop,
        Some(name) if starts_with_any(&name, RETURN_BARRIERS) => FrameRole::ReturnBarrier,
        Some(name) if name.starts_with(MOUNT) => FrameRole::Trampoline,
        _ => FrameRole::Ordinary,
    })
}
