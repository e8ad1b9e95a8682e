//! Finds the name of a `threading.Thread`. CPython tells the kernel only from 3.14 on, and then only the name's start.

use jitperf_sampler::MemoryReader;

use crate::chain::TAG_BITS;
use crate::dict::attribute;
use crate::layout::Layout;
use crate::text::PyStr;

/// In a thread that `threading` has started, the outermost frame runs `Thread._bootstrap`, and its first local
/// variable is the `Thread`.
pub(crate) fn find(layout: &Layout, memory: &mut MemoryReader, outermost_frame: u64) -> Option<PyStr> {
    let code = memory.word(outermost_frame, layout.frame.code)? & !TAG_BITS;
    let function_name = memory.word(code, layout.code.name)?;
    let bootstrap = if layout.minor < 11 { "_bootstrap" } else { "Thread._bootstrap" };
    if !PyStr::at(layout, memory, function_name)?.equals(bootstrap, memory) {
        return None;
    }
    let thread = memory.word(outermost_frame, layout.frame.locals)? & !TAG_BITS;
    let name = attribute(layout, memory, thread, "_name")?;
    PyStr::if_str(layout, memory, name)
}
