//! How a VM tells jitperf where its interpreter's frames are. Use it through `jitperf-agent`.
//!
//! A [`Declaration`] is plain data: a few [`Route`]s from one structure of the VM to the next. The profiler follows them
//! while a thread stands still, so the VM does no work between samples.
#![no_std]

#[doc(hidden)]
pub mod published;
mod route;

pub use route::{Route, Test};

/// Where an interpreter's chain of frames starts, and how it is linked.
///
/// A *root* is any structure of the VM that a thread has named as its own. Frames that are linked need [`top`],
/// [`previous`] and [`position`]. Frames in an array need [`first`], [`stride`], [`position`], and one of [`top`] and
/// [`count`]. The other fields are optional.
///
/// [`top`]: Self::top
/// [`previous`]: Self::previous
/// [`position`]: Self::position
/// [`first`]: Self::first
/// [`stride`]: Self::stride
/// [`count`]: Self::count
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// The address of the native function that runs bytecode. Interpreted frames take its place in a stack.
    pub dispatch_loop: u64,

    /// From the root to the coroutine that is running. Without this route, the root is the only coroutine.
    pub coroutine: Route,
    /// From a coroutine to the one that has resumed it, or to null.
    pub resumer: Route,

    /// From a coroutine to its innermost frame, or to null.
    pub top: Route,
    /// From a frame to its caller's, or to null.
    pub previous: Route,
    /// From a coroutine to the outermost frame of its array.
    pub first: Route,
    /// From a coroutine to the number of frames in its array.
    pub count: Route,
    /// The bytes from a frame of the array to its callee's. It is negative if the array grows down.
    pub stride: i32,

    /// From a frame to the address of its instruction. The VM must store that before each call.
    pub position: Route,
    /// Whether the position is that of the next instruction, as after `*pc++`.
    pub position_is_next: bool,
    /// If the position is an index and no address, the bytes that one step stands for.
    pub position_scale: u32,
    /// From a frame to the first byte of its function's bytecode. It is needed if the position is an index, or if a new
    /// frame starts without a position.
    pub bytecode: Route,

    /// Holds for a frame with which a call of the dispatch loop has begun. Without this test, any frame may be one.
    pub is_entry: Test,
    /// Holds for a frame that runs no bytecode. Such a frame is left out, since the native stack has it.
    pub is_native: Test,
}

impl Declaration {
    /// A declaration with no route set yet.
    pub const fn new(dispatch_loop: usize) -> Self {
        Self {
            dispatch_loop: dispatch_loop as u64,
            coroutine: Route::NONE,
            resumer: Route::NONE,
            top: Route::NONE,
            previous: Route::NONE,
            first: Route::NONE,
            count: Route::NONE,
            stride: 0,
            position: Route::NONE,
            position_is_next: false,
            position_scale: 0,
            bytecode: Route::NONE,
            is_entry: Test::NONE,
            is_native: Test::NONE,
        }
    }

    /// Says what is wrong with the declaration, as far as that shows without reading any frame.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.dispatch_loop == 0 {
            return Err("the declaration has no dispatch_loop");
        }
        for route in self.routes() {
            route.check()?;
        }
        self.is_entry.check()?;
        self.is_native.check()?;
        self.check_links()?;
        if !self.position.is_set() {
            return Err("the declaration has no position");
        }
        if self.position_scale != 0 && !self.bytecode.is_set() {
            return Err("a declaration with a position_scale needs bytecode");
        }
        Ok(())
    }

    fn check_links(&self) -> Result<(), &'static str> {
        let is_array = self.stride != 0 || self.first.is_set() || self.count.is_set();
        if !is_array {
            let is_complete = self.top.is_set() && self.previous.is_set();
            return if is_complete {
                Ok(())
            } else {
                Err("a declaration of linked frames needs top and previous")
            };
        }
        if self.previous.is_set() {
            Err("a declaration has either previous, or first and stride")
        } else if self.stride == 0 || !self.first.is_set() {
            Err("a declaration of an array of frames needs first and stride")
        } else if self.top.is_set() == self.count.is_set() {
            Err("a declaration of an array of frames needs either top or count")
        } else {
            Ok(())
        }
    }

    fn routes(&self) -> [Route; 10] {
        [
            self.coroutine,
            self.resumer,
            self.top,
            self.previous,
            self.first,
            self.count,
            self.position,
            self.bytecode,
            self.is_entry.route,
            self.is_native.route,
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linked() -> Declaration {
        let field = Route::field(8);
        Declaration { top: field, previous: field, position: field, ..Declaration::new(0x1000) }
    }

    #[test]
    fn each_fault_is_named() {
        let field = Route::field(8);
        let array = Declaration { previous: Route::NONE, first: Route::ITSELF, stride: 16, ..linked() };
        assert_eq!([linked().check(), array.check()], [Ok(()); 2]);
        let faulty = [
            (Declaration { dispatch_loop: 0, ..linked() }, "no dispatch_loop"),
            (Declaration { top: Route::NONE, ..linked() }, "needs top and previous"),
            (Declaration { position: Route::NONE, ..linked() }, "no position"),
            (Declaration { position_scale: 4, ..linked() }, "needs bytecode"),
            (Declaration { stride: 16, ..linked() }, "either previous, or first"),
            (Declaration { stride: 0, ..array }, "needs first and stride"),
            (Declaration { count: field, ..array }, "either top or count"),
            (Declaration { top: field.sized(3), ..linked() }, "1, 2, 4 or 8"),
            (Declaration { top: field.then(0).then(0).then(0).then(0), ..linked() }, "more than 4"),
            (Declaration { top: field.then(1 << 31), ..linked() }, "2 GiB"),
            (Declaration { is_entry: Test::masked(field, 1, 2), ..linked() }, "never hold"),
        ];
        for (declaration, words) in faulty {
            let fault = declaration.check().unwrap_err();
            assert!(fault.contains(words), "{fault}");
        }
    }
}
