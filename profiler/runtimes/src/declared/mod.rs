//! Any VM that has declared its interpreter's frames to the agent.

use std::sync::Arc;

use jitperf_chain::DeclaredVm;
use jitperf_declaration::published::SECTION;
use jitperf_engine::RuntimeId;

use crate::{BinaryContents, LoadedRuntime, OutsideWalker, Runtime, WalkRefusal, walked};

pub(crate) struct Declared;

impl Runtime for Declared {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("declared")
    }

    fn name(&self) -> &'static str {
        "VM"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.has_section(SECTION)
    }

    /// Our own libraries have the section, whether or not a VM has declared anything.
    fn is_shown_by_its_binary(&self) -> bool {
        false
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        walked::chain_from_outside(DeclaredVm::identify(&loaded.space, loaded.binary()?.section(SECTION)?))
    }
}
