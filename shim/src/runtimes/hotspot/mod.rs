//! A JVMTI agent: logs a JVM's compiled methods, its stubs, and the methods that it interprets.
//!
//! `exports` starts the agent, and `events` receives the JVM's callbacks. Those hand each method to `compiled` or to
//! `bytecode`, and each stub to `stubs`. `carriers` starts the sampler once the program uses virtual threads.

mod bytecode;
mod carriers;
mod compiled;
mod events;
mod exports;
mod ffi;
mod internals;
mod interpreter;
mod methods;
mod names;
mod source_map;
mod stubs;
mod thread_name;

use super::RuntimeHooks;

pub(super) struct Hotspot;

/// A JVM needs no switch. It starts the agent by calling one of the functions in `exports`.
impl RuntimeHooks for Hotspot {}
