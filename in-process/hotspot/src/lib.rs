//! Reads the threads, objects and classes of a 64-bit HotSpot JVM, by the tables that it exports for debuggers.
//!
//! [`Tables`] has the offsets. [`Threads`], [`Heap`] and [`Classes`] each keep those that they need. The kernel does every
//! read, and every loop has a bound, so the JVM's memory may hold anything.
//!
//! The profiler reads locks with these from outside. In the JVM, the [`FrozenFrameWalker`] copies the frames that a
//! virtual thread has in the heap.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod carriers;
mod chunks;
mod classes;
mod fields;
mod heap;
mod memory;
mod tables;
mod threads;
mod walker;

pub use carriers::Carriers;
pub use chunks::{Continuations, LINK_WORDS, split_chunks};
pub use classes::{Class, Classes};
pub use heap::{Heap, Object};
pub use memory::ReadValues;
pub use tables::{TableSymbols, Tables};
pub use threads::{JavaThread, ThreadIds, Threads};
pub use walker::FrozenFrameWalker;
