//! Decides which of the functions that are mapped in place share an image.

use std::sync::Arc;

use jitperf_engine::Placement;

use crate::image::{ImageKind, ImagePlan, Member};

/// Up to this many functions each get a file of their own.
const FEW_FUNCTIONS: usize = 128;
/// perf's time is quadratic in the number of files.
const MOST_FILES: usize = 1000;
/// These two limits bound the memory that writing one file takes.
const FUNCTIONS_PER_FILE: usize = 8192;
const CODE_PER_FILE: u64 = 16 << 20;
/// The most that a file's headers and the fixed parts of its unwind tables take.
const FILE_OVERHEAD: u64 = 1024;

/// Which functions share a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    /// Only neighbours do. They keep their distance in the file.
    Neighbours,
    /// Other functions do too, and follow with no gap.
    All,
}

/// `sampled` is in order of process, then of address.
pub(crate) fn plan(sampled: &[&Placement]) -> Vec<ImagePlan> {
    if sampled.len() <= FEW_FUNCTIONS {
        return sampled.iter().map(|placement| plan_for_one(placement)).collect();
    }
    let plans = share_files(sampled, Sharing::Neighbours);
    if plans.len() <= MOST_FILES { plans } else { share_files(sampled, Sharing::All) }
}

/// An image that holds only this function.
pub(crate) fn plan_for_one(placement: &Placement) -> ImagePlan {
    ImagePlan { members: vec![member(placement, 0)], kind: ImageKind::InPlace }
}

fn member(placement: &Placement, offset: u64) -> Member {
    Member { function: Arc::clone(&placement.function), address: placement.start, offset }
}

/// Hotspot lays each whole file over the process, and loses names where two files overlap. So a neighbour is any
/// function that would be covered by the unwind tables, which follow the file's code.
fn share_files(sampled: &[&Placement], sharing: Sharing) -> Vec<ImagePlan> {
    let mut plans: Vec<ImagePlan> = Vec::new();
    // This is how far the last file reaches beyond its code.
    let mut reach = FILE_OVERHEAD;
    for placement in sampled {
        if let Some(plan) = plans.last_mut()
            && let Some(offset) = offset_in(plan, placement, reach, sharing)
        {
            plan.members.push(member(placement, offset));
        } else {
            plans.push(plan_for_one(placement));
            reach = FILE_OVERHEAD;
        }
        if sharing == Sharing::Neighbours {
            // This is a generous size for the function's FDE and its entry in `.eh_frame_hdr`.
            reach += 32 + 8 * placement.function.rules().rows().len() as u64;
        }
    }
    plans
}

/// The offset that the function would have in the image, or `None` if it needs another image.
fn offset_in(plan: &ImagePlan, placement: &Placement, reach: u64, sharing: Sharing) -> Option<u64> {
    let last = plan.members.last()?;
    if plan.members.len() >= FUNCTIONS_PER_FILE || last.function.target() != placement.function.target() {
        return None;
    }
    let end_of_last = last.address.saturating_add(last.function.size.into());
    let offset = match placement.start.checked_sub(end_of_last) {
        Some(gap) if gap <= reach => last.end_offset() + gap,
        _ if sharing == Sharing::All => last.end_offset().next_multiple_of(16),
        _ => return None,
    };
    (offset < CODE_PER_FILE).then_some(offset)
}
