//! Reads the frames of a CPython in another process.

use std::cell::RefCell;
use std::sync::Arc;

use jitperf_cpython::{Cpython, CpythonWalker, UnknownCpython};
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage, Walker};

use crate::{LoadedRuntime, OutsideWalker, WalkRefusal};

thread_local! {
    /// A walker's buffers are large, and one walker can serve every process that this thread reads.
    static WALKER: RefCell<CpythonWalker> = RefCell::default();
}

pub(super) fn find(loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
    let exports = loaded.exports();
    Some(match Cpython::identify(&loaded.space, |name| exports.get(name.to_bytes()).copied())? {
        Ok(python) => Ok(Arc::new(python)),
        Err(UnknownCpython::Unreadable) => Err(WalkRefusal::Unreadable),
        Err(cause) => Err(WalkRefusal::Unknown(cause.to_string())),
    })
}

impl OutsideWalker for Cpython {
    fn walk(
        &self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        WALKER.with_borrow_mut(|walker| walker.walk(self, space, thread, moment, send));
    }
}
