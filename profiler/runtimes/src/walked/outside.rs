//! Runs any walker on another process.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::sync::Arc;

use jitperf_chain::{ChainWalker, Vm};
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage, WalkRefusal, Walker};
use rustc_hash::FxHashMap;

use crate::OutsideWalker;

thread_local! {
    /// A walker's buffers are large, and one walker of each type can serve every process that this thread reads.
    static WALKERS: RefCell<FxHashMap<TypeId, Box<dyn Any>>> = RefCell::default();
}

struct Outside<W: Walker>(W::Interpreter);

pub(crate) fn from_outside<W>(interpreter: W::Interpreter) -> Arc<dyn OutsideWalker>
where
    W: Walker<Interpreter: Send + Sync> + 'static,
{
    Arc::new(Outside::<W>(interpreter))
}

/// Takes what a VM's `identify` has returned.
pub(crate) fn chain_from_outside<V: Vm + Send + Sync + 'static>(
    identified: Option<Result<V, WalkRefusal>>,
) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
    Some(identified?.map(from_outside::<ChainWalker<V>>))
}

impl<W: Walker<Interpreter: Send + Sync> + 'static> OutsideWalker for Outside<W> {
    fn walk(
        &self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        WALKERS.with_borrow_mut(|walkers| {
            let walker = walkers.entry(TypeId::of::<W>()).or_insert_with(|| Box::new(W::default()));
            let walker = walker.downcast_mut::<W>().expect("each walker is kept under its own type");
            walker.walk(&self.0, space, thread, moment, send);
        });
    }
}
