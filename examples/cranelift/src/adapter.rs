//! Makes a `JITModule`'s functions visible to profilers. Copy this file.

use cranelift_codegen::Context;
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};
use jitperf_agent::{Agent, Error, Function, Unwind};

/// Cranelift flags for `JITBuilder::with_flags`. With them, even leaf functions keep a frame pointer.
pub(crate) const FLAGS: &[(&str, &str)] = &[("preserve_frame_pointers", "true")];

/// What is known of a function between its compilation and its linking.
pub(crate) struct Defined {
    pub(crate) id: FuncId,
    size: usize,
    lines: Vec<(u32, u32)>,
}

impl Defined {
    /// Call this after `define_function`, before the context is cleared. Each `SourceLoc` is taken as a line.
    pub(crate) fn new(id: FuncId, context: &Context) -> Self {
        let code = context.compiled_code().expect("the function has just been compiled");
        let located = code.buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
        let lines = located.map(|range| (range.start, range.loc.bits())).collect();
        Self { id, size: code.code_buffer().len(), lines }
    }

    /// Call this after `finalize_definitions`, before the function runs. `Unwind::FramePointer` is all that it needs.
    #[allow(unsafe_code)]
    pub(crate) fn log(&self, module: &JITModule, file: &str, unwind: Unwind<'_>) -> Result<(), Error> {
        let name = module.declarations().get_function_decl(self.id).linkage_name(self.id);
        // SAFETY: the module holds this many bytes of finished code there, for as long as it is borrowed.
        let code = unsafe { std::slice::from_raw_parts(module.get_finalized_function(self.id), self.size) };
        Agent::global()?.log(Function::new(&*name, code).lines(file, &self.lines).unwind(unwind))?;
        Ok(())
    }
}
