//! The preload library logs code that it has no name for as `jit_0xADDRESS`. A runtime may have logged the
//! same code just before in a dump of its own, and that name must not be lost to the later load.

use super::{JitCode, Placement};
use crate::timeline::Timeline;

impl JitCode {
    pub(super) fn drop_placeholders(&mut self, process: usize) {
        let loads = &self.processes[process].loads;
        let all = loads.occupants();
        if all.iter().all(|load| load.function.source == all[0].function.source) {
            return;
        }
        let hides_a_name = |load: &Placement| {
            let earlier = loads.find(load.start, load.time.saturating_sub(1)).current;
            earlier.is_some_and(|earlier| {
                earlier.start == load.start
                    && earlier.function.source != load.function.source
                    && self.name(load.function) == format!("jit_{:#x}", load.start)
                    && self.code(earlier).iter().zip(self.code(load).iter()).all(|(a, b)| a == b)
            })
        };
        self.processes[process].loads =
            Timeline::new(all.iter().filter(|load| !hides_a_name(load)).copied().collect());
    }
}
