//! From the header's `jitperf_declaration` to the agent's [`Declaration`].

use std::mem::offset_of;

use jitperf_agent::{Declaration, Route, Test};

use crate::argument::Growing;

/// `jitperf_declaration`.
#[repr(C)]
#[derive(Debug)]
pub struct CDeclaration {
    struct_size: usize,
    dispatch_loop: usize,
    top: Route,
    previous: Route,
    position: Route,
    position_is_next: u32,
    position_scale: u32,
    bytecode: Route,
    is_entry: Test,
    is_native: Test,
    first: Route,
    count: Route,
    stride: i64,
    coroutine: Route,
    resumer: Route,
}

// SAFETY: it starts with its size, and holds only integers.
unsafe impl Growing for CDeclaration {
    const MIN_SIZE: usize = offset_of!(Self, position_is_next);
}

impl CDeclaration {
    /// Returns `None` if the stride is impossible.
    pub(crate) fn declaration(&self) -> Option<Declaration> {
        let mut declaration = Declaration::new(self.dispatch_loop);
        declaration.top = self.top;
        declaration.previous = self.previous;
        declaration.position = self.position;
        declaration.position_is_next = self.position_is_next != 0;
        declaration.position_scale = self.position_scale;
        declaration.bytecode = self.bytecode;
        declaration.is_entry = self.is_entry;
        declaration.is_native = self.is_native;
        declaration.first = self.first;
        declaration.count = self.count;
        declaration.stride = self.stride.try_into().ok()?;
        declaration.coroutine = self.coroutine;
        declaration.resumer = self.resumer;
        Some(declaration)
    }
}
