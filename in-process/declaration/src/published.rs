//! How a declaration and the threads' roots lie in the VM's memory, where the profiler reads them.
//!
//! The VM and the profiler may be of different releases, so this layout may only grow. All numbers are 64-bit words.
//!
//! | What | Its words |
//! | --- | --- |
//! | The section [`SECTION`] | The address of the declaration or 0, and the address of the first block of roots or 0 |
//! | The declaration | The number of its words, the size of a pointer, and the fields in the order of [`encode`] |
//! | A block of roots | The address of the next block or 0, and [`ROOTS_IN_A_BLOCK`] slots |
//! | A slot | The thread's `pthread_self` or 0 if the slot is free, the thread's id, and its root |
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]

use core::ffi::CStr;

use crate::{Declaration, Route, Test};

/// The section that leads to the rest. Stripping leaves it, and it needs no exported symbol.
pub const SECTION: &str = ".jitperf_frames";
/// The function of the preload library that the agent calls with the section's address, once a VM has declared.
pub const OBSERVER: &CStr = c"jitperf_frames_declared_v1";
/// The offsets of the section's words.
pub const DECLARATION_AT: u64 = 0;
pub const FIRST_BLOCK_AT: u64 = 8;
pub const ROOTS_IN_A_BLOCK: usize = 42;
pub const WORDS_IN_A_SLOT: usize = 3;
/// The number of words in a declaration of this release.
pub const WORDS: usize = FIXED_WORDS + 10 * WORDS_IN_A_ROUTE;

const FIXED_WORDS: usize = 10;
const WORDS_IN_A_ROUTE: usize = 3;

/// A declaration, as the profiler has read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published {
    pub declaration: Declaration,
    /// In bytes.
    pub pointer_size: u8,
}

pub fn encode(declaration: &Declaration) -> [u64; WORDS] {
    let mut words = [0; WORDS];
    let (fixed, routes) = words.split_at_mut(FIXED_WORDS);
    fixed.copy_from_slice(&[
        WORDS as u64,
        size_of::<usize>() as u64,
        declaration.dispatch_loop,
        declaration.stride as u64,
        declaration.position_is_next.into(),
        declaration.position_scale.into(),
        declaration.is_entry.mask,
        declaration.is_entry.value,
        declaration.is_native.mask,
        declaration.is_native.value,
    ]);
    for (room, route) in routes.chunks_exact_mut(WORDS_IN_A_ROUTE).zip(declaration.routes()) {
        room.copy_from_slice(&encode_route(route));
    }
    words
}

/// The caller must see to it that any words after these are 0, since they would be fields of a later release.
pub fn decode(words: &[u64; WORDS]) -> Result<Published, &'static str> {
    let route = |index: usize| decode_route(&words[FIXED_WORDS + index * WORDS_IN_A_ROUTE..]);
    let declaration = Declaration {
        dispatch_loop: words[2],
        stride: words[3] as i32,
        position_is_next: words[4] != 0,
        position_scale: words[5] as u32,
        coroutine: route(0),
        resumer: route(1),
        top: route(2),
        previous: route(3),
        first: route(4),
        count: route(5),
        position: route(6),
        bytecode: route(7),
        is_entry: Test::masked(route(8), words[6], words[7]),
        is_native: Test::masked(route(9), words[8], words[9]),
    };
    declaration.check()?;
    match words[1] {
        pointer_size @ (4 | 8) => Ok(Published { declaration, pointer_size: pointer_size as u8 }),
        _ => Err("the declaration has been overwritten"),
    }
}

fn encode_route(route: Route) -> [u64; WORDS_IN_A_ROUTE] {
    let pair = |low: i32, high: i32| u64::from(low as u32) | (u64::from(high as u32) << 32);
    let [first, second, third, fourth] = route.offsets;
    let [state_low, state_high] = route.state.to_le_bytes();
    let small_fields = i32::from_le_bytes([route.loads, route.size, state_low, state_high]);
    [pair(first, second), pair(third, fourth), pair(route.addend, small_fields)]
}

fn decode_route(words: &[u64]) -> Route {
    let half = |index: usize| (words[index / 2] >> (32 * (index % 2))) as i32;
    let [loads, size, state_low, state_high] = half(5).to_le_bytes();
    let state = u16::from_le_bytes([state_low, state_high]);
    Route { offsets: [0, 1, 2, 3].map(half), addend: half(4), loads, size, state }
}

#[test]
fn every_field_reads_back() {
    let declaration = Declaration {
        dispatch_loop: 1,
        coroutine: Route::field(2).then(3).then(4).then(5).plus(-6),
        resumer: Route::field(7),
        top: Route::NONE,
        previous: Route::NONE,
        first: Route::ITSELF.plus(8),
        count: Route::field(9).sized(4),
        stride: -10,
        position: Route::field(11),
        position_is_next: true,
        position_scale: 12,
        bytecode: Route::field(13),
        is_entry: Test::masked(Route::field(14), 15, 1),
        is_native: Test::equals(Route::field(16), 17),
    };
    assert_eq!(decode(&encode(&declaration)).unwrap().declaration, declaration);
}
