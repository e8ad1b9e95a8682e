//! What to tell the user when a walker's frames are missing.

use jitperf_engine::{Gap, Stack, WalkState};

/// One gap for each [`WalkState`] that lacks something.
pub(crate) struct WalkGaps {
    pub(crate) no_walker: Gap,
    pub(crate) dropped: Gap,
    pub(crate) in_kernel: Gap,
    pub(crate) bridged: Gap,
}

/// The gaps of a language. The second argument says how to get a walker. This is a macro, since gaps are constants.
macro_rules! walk_gaps {
    ($language:literal, $remedy:literal) => {
        $crate::walked::WalkGaps {
            no_walker: jitperf_engine::Gap {
                what: concat!("are in ", $language, "'s interpreter and have no ", $language, " frames"),
                remedy: $remedy,
                fault_from_percent: Some(1),
            },
            dropped: jitperf_engine::Gap {
                what: concat!("lack their ", $language, " frames, which could not be read at that moment"),
                remedy: "if they are many, record at a lower frequency, and do not let the program block SIGURG, or \
                         SIGWINCH with -p",
                fault_from_percent: Some(1),
            },
            in_kernel: jitperf_engine::Gap {
                what: concat!("are perf's samples in the kernel, which have no ", $language, " frames"),
                remedy: "start the program under `jitperf record` without -e, or use `-e timer`",
                fault_from_percent: Some(5),
            },
            bridged: jitperf_engine::Gap {
                what: concat!("have all their ", $language, " frames, but not the native frames among the outer ones"),
                remedy: "none: the native stack is deeper than its copy, is a fiber's, or cannot be unwound",
                fault_from_percent: None,
            },
        }
    };
}
pub(crate) use walk_gaps;

impl WalkGaps {
    /// `is_in_interpreter` tells whether the physical frames show that the stack should have walked ones.
    pub(crate) fn of(
        &'static self,
        stack: &Stack,
        is_in_interpreter: impl FnOnce() -> bool,
    ) -> Option<&'static Gap> {
        let gap = match stack.walk {
            WalkState::NotExpected | WalkState::Spliced => return None,
            WalkState::Bridged => return Some(&self.bridged),
            WalkState::NoWalker => &self.no_walker,
            WalkState::Dropped => &self.dropped,
            WalkState::InKernel => &self.in_kernel,
        };
        is_in_interpreter().then_some(gap)
    }
}
