//! Makes a period fit the limits that Pyroscope has by default.

use std::collections::BTreeMap;
use std::io;

use jitperf_code::text::without_numbers;
use jitperf_stacks::{Frame, SampledThread, StackId, StackSample, Stacks};

/// A request of over 2 MB, unpacked, is always refused, and so is one of over 16,000 samples.
const LARGEST_PART: usize = 1_500_000;
const MOST_SAMPLES: usize = 15_000;
/// The server cuts a deeper stack at its leaf, which would charge its time to a caller.
const DEEPEST_STACK: usize = 1000;
/// Each pair of a process's and a thread's name makes a series for each state and column, and a tenant has 5,000.
const MOST_NAMED_THREADS: usize = 32;
/// The server takes profiles of one series and one millisecond for copies of each other.
const NANOSECONDS_BETWEEN_PARTS: u64 = 1_000_000;

/// Remembers the labels that it has given, so that they stay few over all periods.
#[derive(Default)]
pub(in crate::periods) struct PeriodSplitter {
    labels: Vec<SampledThread>,
}

impl PeriodSplitter {
    /// `encode` makes a gzipped pprof. A period without samples has no parts.
    pub(in crate::periods) fn split(
        &mut self,
        mut stacks: Stacks,
        encode: impl Fn(&Stacks) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<Vec<u8>>> {
        self.merge_threads(&mut stacks);
        shorten_deep_stacks(&mut stacks);
        // Neighbours in the tree have most of their frames in common.
        stacks.samples.sort_by_key(|sample| sample.stack);
        let mut pending: Vec<Vec<StackSample>> =
            stacks.samples.chunks(MOST_SAMPLES).map(<[_]>::to_vec).collect();
        let mut parts = Vec::new();
        while let Some(samples) = pending.pop() {
            stacks.samples = samples;
            let pprof = encode(&stacks)?;
            let pieces = unpacked_size(&pprof).div_ceil(LARGEST_PART).min(stacks.samples.len());
            if pieces > 1 {
                pending
                    .extend(stacks.samples.chunks(stacks.samples.len().div_ceil(pieces)).map(<[_]>::to_vec));
                continue;
            }
            parts.push(pprof);
            stacks.span = stacks
                .span
                .map(|span| (span.start() + NANOSECONDS_BETWEEN_PARTS).min(*span.end())..=*span.end());
        }
        Ok(parts)
    }

    /// The server ignores ids, and threads such as `Thread-12` would each get a series.
    fn merge_threads(&mut self, stacks: &mut Stacks) {
        let indices: Vec<u32> = stacks.threads.iter().map(|thread| self.index_of_label(thread)).collect();
        for sample in &mut stacks.samples {
            sample.thread = indices[sample.thread as usize];
        }
        stacks.threads.clone_from(&self.labels);
        stacks.runtimes = stacks.runtimes.iter().map(|&(_, runtime)| (0, runtime)).collect();
    }

    fn index_of_label(&mut self, thread: &SampledThread) -> u32 {
        let name = if thread.name == thread.process_name {
            thread.name.clone()
        } else {
            without_numbers(&thread.name)
        };
        let mut label = SampledThread { pid: 0, tid: 0, name, process_name: thread.process_name.clone() };
        if self.labels.len() >= MOST_NAMED_THREADS && !self.labels.contains(&label) {
            label = SampledThread { name: "other".into(), process_name: "other".into(), ..label };
        }
        if !self.labels.contains(&label) {
            self.labels.push(label.clone());
        }
        self.labels.iter().take_while(|&known| *known != label).count() as u32
    }
}

/// Drops the outer frames instead.
fn shorten_deep_stacks(stacks: &mut Stacks) {
    let depths = stacks.tree().descend(0, |depth, _| depth + 1);
    let mut shortened = BTreeMap::new();
    for index in 0..stacks.samples.len() {
        let stack = stacks.samples[index].stack;
        if depths[stack.index()] > DEEPEST_STACK {
            stacks.samples[index].stack = *shortened.entry(stack).or_insert_with(|| {
                let mut frames: Vec<u32> = stacks.frames_of(stack).take(DEEPEST_STACK - 1).collect();
                frames
                    .push(stacks.add_frame(Frame { function: Frame::TRUNCATED.into(), ..Frame::default() }));
                frames.into_iter().rev().fold(StackId::EMPTY, |caller, frame| stacks.push(caller, frame))
            });
        }
    }
}

/// A gzip file ends with this number.
fn unpacked_size(gzip: &[u8]) -> usize {
    gzip.last_chunk().map_or(0, |&size| u32::from_le_bytes(size) as usize)
}
