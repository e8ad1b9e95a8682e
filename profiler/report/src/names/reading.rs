//! Reads a frame's name as it stands in the source. A name in no known form stays as it is.

use jitperf_runtimes::{SourceName, Tier};
use jitperf_stacks::{Frame, FrameKind};

use super::runtimes::RuntimeSet;

/// How compilers mark a part or a copy of a native function.
const CLONE_MARKS: &[&str] =
    &[".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part.", " [clone "];

pub(super) fn read(frame: &Frame, runtimes: RuntimeSet) -> SourceName {
    let logged = &*frame.function;
    if frame.kind == FrameKind::Jit {
        let read = runtimes.that_may_know(frame).find_map(|runtime| runtime.read_name(logged));
        let name = read.unwrap_or_else(|| SourceName::plain(logged));
        return if frame.is_interpreted {
            SourceName { tier: Some(Tier::INTERPRETED), ..name }
        } else {
            name
        };
    }
    let end = CLONE_MARKS.iter().filter_map(|mark| logged.find(mark)).min().unwrap_or(logged.len());
    SourceName::plain(&logged[..end])
}
