//! Sends a virtual thread's frozen frames with each of its samples.
//!
//! The thread changes those frames whenever it yields or returns, so they must be copied while it stands at the sample.

use jitperf_sampler::{
    AddressSpace, MessageBuilder, SampleMoment, SampledThread, SendMessage, WalkEntry, WalkOutcome, Walker,
};

use crate::chunks::FrozenCopy;
use crate::{Carriers, Continuations, JavaThread};

/// Its walks have only [words](WalkEntry::Word), and none unless the thread carries a virtual thread with frozen frames.
#[derive(Default)]
pub struct FrozenFrameWalker {
    copy: FrozenCopy,
    message: MessageBuilder,
    /// Where and when the last walk ended. The stack pointer tells the thread.
    last_end: SampleMoment,
}

impl Walker for FrozenFrameWalker {
    type Interpreter = &'static Carriers;

    fn walk(
        &mut self,
        carriers: &Self::Interpreter,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        self.walk_carrier(
            &carriers.continuations,
            &space,
            carriers.find(thread.tid),
            thread.tid,
            moment,
            send,
        );
    }
}

impl FrozenFrameWalker {
    /// As [`Walker::walk`], for a caller that has found the thread in the JVM. `carrier` is `None` for any other thread.
    pub fn walk_carrier(
        &mut self,
        continuations: &Continuations,
        space: &AddressSpace,
        carrier: Option<JavaThread>,
        tid: u32,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        if moment.is_right_after(self.last_end) {
            send(self.message.walk_between(tid, self.last_end, moment.time));
            return;
        }
        self.copy.clear();
        if let Some(carrier) = carrier
            && continuations.copy_frames(space, carrier, &mut self.copy).is_none()
        {
            self.copy.clear();
        }

        self.last_end = SampleMoment { time: jitperf_sampler::now(), ..moment };
        self.message.start_walk(tid, moment, self.last_end.time, WalkOutcome::Whole);
        for word in self.copy.words() {
            self.message.add_entry(WalkEntry::Word(word));
        }
        send(self.message.finish());
    }
}
