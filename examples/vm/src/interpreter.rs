//! The interpreter, for the functions that the JIT leaves alone. [`declaration`] tells profilers where its frames are.
//!
//! What the profiler reads is atomic, so that the compiler keeps the order of the stores: a frame is complete before it
//! is counted.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use jitperf_agent::{Declaration, Route, Test};

use crate::bytecode::{Bytecode, Instruction};
use crate::parse::Transfer;

const MOST_FRAMES: usize = 256;

/// A compiled function.
pub(crate) type Entry = extern "C" fn(u64) -> u64;

pub(crate) struct Interpreter<'a> {
    running: AtomicPtr<Coroutine>,
    functions: &'a [Bytecode],
    /// The code of the first functions.
    compiled: &'a [Entry],
    /// One for each function, which `resume` runs in it, and then the program's own.
    coroutines: Vec<Coroutine>,
}

struct Coroutine {
    frames: [Frame; MOST_FRAMES],
    frame_count: AtomicUsize,
    resumer: AtomicPtr<Coroutine>,
    /// The rounds that are left in each open `repeat`.
    counters: RefCell<Vec<i32>>,
}

#[derive(Default)]
struct Frame {
    /// The address of the next instruction. It is stored when the frame is made, and before each call.
    position: AtomicUsize,
    /// Whether [`Interpreter::execute`] returns when this frame does.
    is_entry: AtomicBool,
    function: Cell<usize>,
    /// Whether the caller has used `try`.
    catches: Cell<bool>,
    /// How many counters the coroutine had before this call.
    counters_before: Cell<usize>,
}

/// Why a function has not returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stop {
    /// A `throw` has caused it, or too deep a recursion.
    Thrown,
    Yielded,
}

pub(crate) fn declaration() -> Declaration {
    let mut declaration = Declaration::new(Interpreter::execute as *const () as usize);
    declaration.coroutine = Route::field(offset_of!(Interpreter, running));
    declaration.resumer = Route::field(offset_of!(Coroutine, resumer));
    declaration.first = Route::ITSELF.plus(offset_of!(Coroutine, frames) as isize);
    declaration.count = Route::field(offset_of!(Coroutine, frame_count));
    declaration.stride = size_of::<Frame>() as i32;
    declaration.position = Route::field(offset_of!(Frame, position));
    declaration.position_is_next = true;
    declaration.is_entry = Test::equals(Route::field(offset_of!(Frame, is_entry)).sized(1), 1);
    declaration
}

impl<'a> Interpreter<'a> {
    pub(crate) fn new(functions: &'a [Bytecode], compiled: &'a [Entry]) -> Self {
        let coroutines = (0..=functions.len()).map(|_| Coroutine::new()).collect();
        Self { running: AtomicPtr::default(), functions, compiled, coroutines }
    }

    /// Runs the last function.
    pub(crate) fn run(&self, number: u64) -> Result<u64, Stop> {
        let main = &self.coroutines[self.functions.len()];
        self.running.store(ptr::from_ref(main).cast_mut(), Release);
        self.call_from_native(main, self.functions.len() - 1, number)
    }

    fn call_from_native(&self, coroutine: &Coroutine, function: usize, mut number: u64) -> Result<u64, Stop> {
        if let Some(entry) = self.compiled.get(function) {
            return Ok(entry(number));
        }
        let depth = coroutine.frame_count.load(Relaxed);
        self.push(coroutine, function, true)?;
        let outcome = self.execute(coroutine, &mut number);
        // Native code cannot be resumed, so here a `yield` ends the function as an error does.
        coroutine.unwind_to(depth);
        outcome.map(|()| number).map_err(|_| Stop::Thrown)
    }

    /// The dispatch loop. It runs the innermost frame and its callers, until an entry frame returns.
    #[inline(never)]
    fn execute(&self, coroutine: &Coroutine, result: &mut u64) -> Result<(), Stop> {
        let mut number = *result;
        let mut frame = coroutine.innermost();
        let mut code = self.code_from(frame);
        while let Some(&instruction) = code.next() {
            let save_position = || frame.position.store(code.as_slice().as_ptr().addr(), Relaxed);
            let outcome = match instruction {
                Instruction::Compute(operation, value) => {
                    number = operation.apply(number, value);
                    continue;
                }
                Instruction::Repeat(count) => {
                    coroutine.counters.borrow_mut().push(count);
                    continue;
                }
                Instruction::EndRepeat { top } => {
                    if coroutine.has_another_round() {
                        code = self.functions[frame.function.get()].instructions[top as usize..].iter();
                    }
                    continue;
                }
                Instruction::Return => {
                    coroutine.unwind_to(coroutine.frame_count.load(Relaxed) - 1);
                    if frame.is_entry.load(Relaxed) {
                        break;
                    }
                    Ok(())
                }
                Instruction::Yield => {
                    save_position();
                    *result = number;
                    return Err(Stop::Yielded);
                }
                Instruction::Transfer(transfer, operand) => {
                    save_position();
                    self.transfer(coroutine, transfer, operand as usize, &mut number)
                }
            };
            if outcome.is_err() {
                coroutine.catch()?;
            }
            frame = coroutine.innermost();
            code = self.code_from(frame);
        }
        *result = number;
        Ok(())
    }

    /// The instructions from a frame's position on.
    fn code_from(&self, frame: &Frame) -> std::slice::Iter<'a, Instruction> {
        let instructions = &self.functions[frame.function.get()].instructions;
        let index = (frame.position.load(Relaxed) - instructions.as_ptr().addr()) / size_of::<Instruction>();
        instructions[index..].iter()
    }

    /// Carries out an instruction that leads to another function.
    #[inline(never)]
    fn transfer(
        &self,
        coroutine: &Coroutine,
        transfer: Transfer,
        operand: usize,
        number: &mut u64,
    ) -> Result<(), Stop> {
        match transfer {
            Transfer::Call | Transfer::Try => match self.compiled.get(operand) {
                Some(entry) => *number = entry(*number),
                None => self.push(coroutine, operand, false)?.catches.set(transfer == Transfer::Try),
            },
            Transfer::Recurse => {
                if coroutine.frame_count.load(Relaxed) < operand {
                    self.push(coroutine, coroutine.innermost().function.get(), false)?;
                }
            }
            Transfer::Throw => return Err(Stop::Thrown),
            Transfer::Resume => self.resume(coroutine, operand, number)?,
            Transfer::Largest => *number = self.largest(coroutine, operand, *number)?,
        }
        Ok(())
    }

    /// A built-in function that calls back into the program.
    #[inline(never)]
    fn largest(&self, coroutine: &Coroutine, function: usize, number: u64) -> Result<u64, Stop> {
        let mut largest = 0;
        for step in 0..16 {
            largest = largest.max(self.call_from_native(coroutine, function, number.wrapping_add(step))?);
        }
        Ok(largest)
    }

    /// Runs a function's coroutine to its next `yield`. One that has ended starts anew.
    fn resume(&self, resumer: &Coroutine, function: usize, number: &mut u64) -> Result<(), Stop> {
        let coroutine = &self.coroutines[function];
        if coroutine.frame_count.load(Relaxed) == 0 {
            self.push(coroutine, function, true)?;
        }
        coroutine.resumer.store(ptr::from_ref(resumer).cast_mut(), Relaxed);
        self.running.store(ptr::from_ref(coroutine).cast_mut(), Release);
        let outcome = self.execute(coroutine, number);
        self.running.store(ptr::from_ref(resumer).cast_mut(), Release);
        if outcome == Err(Stop::Thrown) {
            coroutine.unwind_to(0);
            return outcome;
        }
        Ok(())
    }

    fn push<'c>(&self, coroutine: &'c Coroutine, function: usize, is_entry: bool) -> Result<&'c Frame, Stop> {
        let depth = coroutine.frame_count.load(Relaxed);
        let frame = coroutine.frames.get(depth).ok_or(Stop::Thrown)?;
        frame.position.store(self.functions[function].instructions.as_ptr().addr(), Relaxed);
        frame.is_entry.store(is_entry, Relaxed);
        frame.function.set(function);
        frame.catches.set(false);
        frame.counters_before.set(coroutine.counters.borrow().len());
        coroutine.frame_count.store(depth + 1, Release);
        Ok(frame)
    }
}

impl Coroutine {
    fn new() -> Self {
        Self {
            frames: std::array::from_fn(|_| Frame::default()),
            frame_count: AtomicUsize::new(0),
            resumer: AtomicPtr::default(),
            counters: RefCell::default(),
        }
    }

    fn innermost(&self) -> &Frame {
        &self.frames[self.frame_count.load(Relaxed) - 1]
    }

    /// Leaves only so many frames.
    fn unwind_to(&self, depth: usize) {
        if depth < self.frame_count.load(Relaxed) {
            self.counters.borrow_mut().truncate(self.frames[depth].counters_before.get());
            self.frame_count.store(depth, Release);
        }
    }

    /// Unwinds to the innermost `try`. If native code lies before it, that code has to pass the error on.
    fn catch(&self) -> Result<(), Stop> {
        let frames = &self.frames[..self.frame_count.load(Relaxed)];
        let depth = frames.iter().rposition(|frame| frame.catches.get() || frame.is_entry.load(Relaxed));
        self.unwind_to(depth.filter(|&depth| frames[depth].catches.get()).ok_or(Stop::Thrown)?);
        Ok(())
    }

    /// Counts a round of the innermost `repeat`.
    fn has_another_round(&self) -> bool {
        let mut counters = self.counters.borrow_mut();
        let left = counters.pop().map_or(0, |count| count - 1);
        if left > 0 {
            counters.push(left);
        }
        left > 0
    }
}
