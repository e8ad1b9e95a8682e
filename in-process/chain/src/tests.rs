//! Walks chains that lie in this process, whole and damaged.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_declaration::published::{self, ROOTS_IN_A_BLOCK, WORDS_IN_A_SLOT};
use jitperf_sampler::{
    MOST_ENTRIES, SampleMoment, SampledThread, WalkEntry, WalkOutcome, Walker, WalkerMessage,
};

use crate::{AddressSpace, ChainWalker, Declaration, DeclaredVm, Route, WalkRefusal};

const THREAD: SampledThread = SampledThread { pid: 1, tid: 1, descriptor: 0x7000 };

/// Each frame is two words: its caller and its position. The root is a word that has the innermost frame.
fn linked() -> Declaration {
    let mut declaration = Declaration::new(1);
    declaration.top = Route::field(0).sized(8);
    declaration.previous = Route::field(0).sized(8);
    declaration.position = Route::field(8).sized(8);
    declaration
}

fn leak(words: impl IntoIterator<Item = u64>) -> &'static [AtomicU64] {
    Vec::from_iter(words.into_iter().map(AtomicU64::new)).leak()
}

fn address_of(words: &[AtomicU64]) -> u64 {
    words.as_ptr().expose_provenance() as u64
}

fn own_space() -> AddressSpace {
    AddressSpace::Own(std::process::id())
}

fn publish(words: impl IntoIterator<Item = u64>, root: u64) -> Result<DeclaredVm, WalkRefusal> {
    let block = [0, THREAD.descriptor, 0, root].into_iter().chain([0; ROOTS_IN_A_BLOCK * WORDS_IN_A_SLOT]);
    let section = leak([address_of(leak(words)), address_of(leak(block))]);
    DeclaredVm::identify(&own_space(), address_of(section)).unwrap()
}

/// A root and `count` frames after it, whose positions count from 1.
fn chain(count: usize) -> &'static [AtomicU64] {
    let words = leak((0..2 * count as u64 + 2).map(|index| index / 2));
    for frame in 0..=count {
        let caller = if frame == count { 0 } else { address_of(&words[2 * frame + 2..]) };
        words[2 * frame].store(caller, Relaxed);
    }
    words
}

/// The outcome, and the position of each frame.
fn walk(walker: &mut ChainWalker<DeclaredVm>, vm: &DeclaredVm) -> (WalkOutcome, Vec<u64>) {
    // A walk that follows another at once is skipped if the thread has not moved.
    let moment = SampleMoment {
        time: jitperf_sampler::now(),
        instruction_pointer: jitperf_sampler::now(),
        stack_pointer: 0,
    };
    let mut result = None;
    walker.walk(vm, own_space(), THREAD, moment, &mut |message| {
        let Some(WalkerMessage::Walk(walk)) = WalkerMessage::parse(message) else { panic!("not a walk") };
        let position =
            |entry| if let WalkEntry::AtLoggedPosition(position) = entry { Some(position) } else { None };
        result = Some((walk.outcome, walk.entries().filter_map(position).collect()));
        Some(())
    });
    result.unwrap()
}

#[test]
fn each_walk_sees_the_memory_as_it_is_then() {
    let (words, mut walker) = (chain(3), ChainWalker::default());
    let vm = publish(published::encode(&linked()), address_of(words)).unwrap();
    assert_eq!(walk(&mut walker, &vm), (WalkOutcome::Whole, vec![1, 2, 3]));
    words[5].store(9, Relaxed);
    assert_eq!(walk(&mut walker, &vm), (WalkOutcome::Whole, vec![1, 9, 3]));
}

#[test]
fn a_long_chain_is_cut_and_keeps_its_innermost_frames() {
    let vm = publish(published::encode(&linked()), address_of(chain(20_000))).unwrap();
    let (outcome, positions) = walk(&mut ChainWalker::default(), &vm);
    assert_eq!((outcome, positions), (WalkOutcome::Cut, Vec::from_iter(1..MOST_ENTRIES as u64 / 2)));
}

#[test]
fn a_circle_or_a_wild_link_drops_the_walk() {
    for target in [Some(2), Some(6), None] {
        let words = chain(5);
        words[6].store(target.map_or(8, |index| address_of(&words[index..])), Relaxed);
        let vm = publish(published::encode(&linked()), address_of(words)).unwrap();
        assert_eq!(walk(&mut ChainWalker::default(), &vm), (WalkOutcome::Dropped, vec![]), "{target:?}");
    }
}

#[test]
fn a_later_releases_declaration_is_read_unless_it_uses_a_new_field() {
    let later = |new_field| {
        let mut words = published::encode(&linked());
        words[0] += 1;
        publish(words.into_iter().chain([new_field]), 0).err()
    };
    assert_eq!(later(0), None);
    assert!(matches!(later(1), Some(WalkRefusal::Unknown(_))));
}

/// A process may have written anything where its declaration and its frames were.
#[test]
fn no_declaration_and_no_memory_make_the_walker_panic_or_hang() {
    let mut random = fastrand::Rng::with_seed(25);
    let mut walker = ChainWalker::default();
    let heap = leak([0; 64]);
    let mut array = Declaration::new(1);
    (array.first, array.count, array.stride, array.position) =
        (Route::field(0), Route::field(8), 16, Route::field(8));
    (array.coroutine, array.resumer, array.bytecode) =
        (Route::field(16), Route::field(24), Route::field(0).then(8));
    let mut accepted = 0;
    for _ in 0..2000 {
        let mut any_word = || match random.u8(..4) {
            0 => random.u64(..) >> random.u8(..64),
            1 => u64::MAX - random.u64(..64),
            _ => address_of(&heap[random.usize(..heap.len())..]),
        };
        heap.iter().for_each(|word| word.store(any_word(), Relaxed));
        let damage = any_word();
        let mut words = published::encode(&if random.bool() { linked() } else { array });
        words[random.usize(1..words.len())] = damage;
        if let Ok(vm) = publish(words, address_of(heap)) {
            accepted += 1;
            assert!(walk(&mut walker, &vm).1.len() <= MOST_ENTRIES);
        }
    }
    assert!(accepted > 500, "{accepted}");
}
