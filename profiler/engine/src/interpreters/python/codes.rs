//! The code objects that walkers have described.

use std::rc::Rc;

use jitperf_cpython::Lines;
use jitperf_sampler::{CodeDescription, EPOCH};
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use crate::Location;
use crate::interpreters::Routine;

/// Its name, its file and its lines.
type Source = Rc<(String, String, Lines)>;

#[derive(Default)]
pub(super) struct Codes {
    /// With the time of arrival.
    by_id: FxHashMap<u64, (u64, Source, Rc<Routine>)>,
    /// Each fork and each epoch describes a function again, and it stays one.
    routines: FxHashMap<Source, Rc<Routine>>,
    swept_at: u64,
}

impl Codes {
    pub(super) fn add(&mut self, code: &CodeDescription<'_>, now: u64, machine: Machine) {
        let source = Rc::new((code.name(), code.file(), Lines::decode(code)));
        let entry = self.routines.entry(source);
        let source = Rc::clone(entry.key());
        let (name, file, lines) = &*source;
        let new =
            || Rc::new(Routine::new(&format!("py::{name}:{file}"), file, lines.all(), machine.elf_machine()));
        let routine = Rc::clone(entry.or_insert_with(new));
        self.by_id.insert(code.id, (now, source, routine));
    }

    pub(super) fn locate(&self, id: u64, offset: u32) -> Option<Rc<Location>> {
        self.by_id.get(&id).map(|(_, source, routine)| routine.at(source.2.at(offset)))
    }

    /// Drops what no walk from `time` on can refer to.
    pub(super) fn forget_old(&mut self, time: u64) {
        if time.saturating_sub(self.swept_at) > EPOCH {
            self.swept_at = time;
            self.by_id.retain(|_, (arrival, ..)| time.saturating_sub(*arrival) < EPOCH + EPOCH / 4);
            self.routines.retain(|_, routine| Rc::strong_count(routine) > 1);
        }
    }
}
