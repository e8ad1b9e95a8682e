//! Follows the links between frames, without looking at what the frames run.

use jitperf_declaration::Declaration;
use jitperf_sampler::MOST_ENTRIES;

use crate::{Memory, Vm};

/// Lua allows 200 coroutines within one another.
const MOST_CHAINS: usize = 256;

/// The frames of one coroutine.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    pub coroutine: u64,
    /// The innermost frame, or 0 if there is none.
    pub top: u64,
    /// In an array of frames, the outermost.
    pub first: u64,
}

impl Chain {
    /// The chain that the declaration finds from a coroutine.
    pub fn of(declaration: &Declaration, memory: &mut Memory, coroutine: u64) -> Option<Self> {
        let mut chain = Self { coroutine, ..Self::default() };
        if declaration.first.is_set() {
            chain.first = memory.follow(&declaration.first, coroutine)?;
        }
        if declaration.count.is_set() {
            let count = i64::try_from(memory.follow(&declaration.count, coroutine)?).ok()?;
            chain.top =
                chain.first.checked_add_signed((count - 1).checked_mul(declaration.stride.into())?)?;
        } else {
            chain.top = memory.follow(&declaration.top, coroutine)?;
        }
        Some(chain)
    }
}

/// The chains of one thread, innermost first.
pub struct Chains(Vec<Chain>);

impl Chains {
    pub(crate) fn new() -> Self {
        Self(Vec::with_capacity(MOST_CHAINS))
    }

    /// Returns `None` if there is no room, or if the coroutine is there already.
    pub fn push(&mut self, chain: Chain) -> Option<()> {
        if self.0.len() == MOST_CHAINS || self.0.iter().any(|other| other.coroutine == chain.coroutine) {
            return None;
        }
        self.0.push(chain);
        Some(())
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&Chain) -> bool) {
        self.0.retain(is_kept);
    }

    pub fn as_mut_slice(&mut self) -> &mut [Chain] {
        &mut self.0
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// The addresses of one chain's frames, innermost first.
pub(crate) struct Links {
    pub(crate) frames: Vec<u64>,
    /// Whether the chain has more frames than there is room for.
    pub(crate) is_cut: bool,
}

impl Links {
    pub(crate) fn new() -> Self {
        Self { frames: Vec::with_capacity(MOST_ENTRIES), is_cut: false }
    }

    /// Replaces the frames by those of `chain`. Returns `None` if a link is broken.
    pub(crate) fn follow(&mut self, vm: &impl Vm, memory: &mut Memory, chain: Chain) -> Option<()> {
        self.frames.clear();
        self.is_cut = false;
        match vm.declaration().stride {
            _ if chain.top == 0 => Some(()),
            0 => self.follow_list(vm, memory, chain.top),
            stride => self.follow_array(chain, stride.into()),
        }
    }

    fn follow_list(&mut self, vm: &impl Vm, memory: &mut Memory, mut frame: u64) -> Option<()> {
        // Brent's algorithm: in a cycle, the chain comes back to the frame that was noted at some power of two.
        let mut noted_frame = 0;
        let mut step = 0_usize;
        while frame != 0 && self.push(frame).is_some() {
            if frame == noted_frame {
                return None;
            }
            if step.is_power_of_two() {
                noted_frame = frame;
            }
            step += 1;
            let first_behind = self.frames.len();
            vm.visit_frames_behind(memory, frame, &mut |behind| self.push(behind))?;
            self.frames[first_behind..].reverse();
            frame = memory.follow(&vm.declaration().previous, frame)?;
        }
        Some(())
    }

    fn follow_array(&mut self, chain: Chain, stride: i64) -> Option<()> {
        let distance = chain.top.checked_signed_diff(chain.first)?;
        // In an empty array, the top is one step before the first frame.
        let count = usize::try_from(distance.checked_div(stride)?.checked_add(1)?).ok()?;
        if distance % stride != 0 {
            return None;
        }
        let mut frame = chain.top;
        for _ in 0..count {
            if self.push(frame).is_none() {
                break;
            }
            frame = frame.wrapping_add_signed(-stride);
        }
        Some(())
    }

    fn push(&mut self, frame: u64) -> Option<()> {
        if self.frames.len() == MOST_ENTRIES {
            self.is_cut = true;
            return None;
        }
        self.frames.push(frame);
        Some(())
    }
}
