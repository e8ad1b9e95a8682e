//! Reads a recording in the test's own process, for what no report shows: each sample's time, weight and lines.

use std::path::Path;

use jitperf_profile::read_stacks;
use jitperf_stacks::{Detail, Frame, Keep, State, Wanted};

/// One sample of a recording, with its stack spelled out.
#[derive(Clone, Debug)]
pub struct RecordedSample {
    /// The time in nanoseconds.
    pub time: u64,
    /// The sample's period, which is in nanoseconds for the clock events.
    pub weight: u64,
    /// A number that only the samples of one thread share.
    pub thread: u32,
    /// What the time was spent on.
    pub state: State,
    /// The frames from the root to the leaf, without the marker of a truncated stack.
    pub frames: Vec<Frame>,
    /// Whether the stack lacks its outer frames.
    pub is_truncated: bool,
}

impl RecordedSample {
    /// The samples of a raw or a converted recording, in the order of the file. Time without a sample is left out.
    #[track_caller]
    pub fn read_all(recording: &Path, detail: Detail) -> Vec<Self> {
        Self::read_in(&State::OF_THREADS, recording, detail)
    }

    /// As [`Self::read_all`], for these states.
    #[track_caller]
    pub fn read_in(states: &[State], recording: &Path, detail: Detail) -> Vec<Self> {
        let wanted = Wanted::new(detail, Keep::EachSample);
        let (stacks, _summary) = read_stacks(recording, &Default::default(), wanted).expect("a recording");
        let mut samples = Vec::new();
        for sample in stacks.samples.iter().filter(|sample| states.contains(&sample.state)) {
            let mut frames: Vec<Frame> =
                stacks.frames_of(sample.stack).map(|index| stacks.frames[index as usize].clone()).collect();
            let is_truncated = frames.pop_if(|root| &*root.function == Frame::TRUNCATED).is_some();
            if frames.iter().any(|frame| &*frame.function == Frame::UNSAMPLED) {
                continue;
            }
            frames.reverse();
            samples.push(Self {
                time: sample.time,
                weight: sample.weight,
                thread: sample.thread,
                state: sample.state,
                frames,
                is_truncated,
            });
        }
        samples
    }

    /// Whether some frame's name contains `name`.
    pub fn has(&self, name: &str) -> bool {
        self.frames.iter().any(|frame| frame.function.contains(name))
    }
}
