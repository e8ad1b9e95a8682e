//! Gives each thread a signal stack, so that a sample takes none of the thread's own.
//!
//! The kernel puts several kilobytes on a stack before it calls a handler. A thread with a small stack, or a fiber, may
//! not have that room. A signal stack that the program sets is used in place of ours, unless it is too small for a sample.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use jitperf_guest::{self as guest, Slot, keeping_errno, undisturbed};
use jitperf_sampler::timer::News;
use libc::{SS_DISABLE, SS_ONSTACK, pthread_attr_t, pthread_key_t, stack_t};

use super::action;
use super::exports::real_sigaltstack;
use super::mask::{self, ProgramMask};
use crate::sampler::own_stack::OwnStack;
use crate::sampler::timer::{self, ThreadTimer};
use crate::settings::Hook;
use crate::sys;

/// The program's handlers that ask for a signal stack run on ours if it has set none. They would have had the thread's
/// own stack, so ours is as large, within these bounds. The largest is too small for a huge page.
const SMALLEST_STACK: usize = 64 << 10;
const LARGEST_STACK: usize = 1536 << 10;
/// The size of a thread's own stack, unless its attributes say otherwise.
const USUAL_OWN_STACK: usize = 8 << 20;
const NO_STACK: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

/// Leads to a thread's [`ThreadSignalState`]. Reading a key never allocates, as reading a thread-local variable may.
static KEY: Slot<pthread_key_t> = Slot::new();

pub(super) type StartRoutine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What is kept for a thread. It lies just above the thread's signal stack, and only that thread uses it.
#[repr(align(64))]
pub(in crate::sampler) struct ThreadSignalState {
    pub(super) mask: ProgramMask,
    pub(in crate::sampler) timer: ThreadTimer,
    pub(in crate::sampler) own_stack: OwnStack,
    /// The size of the signal stack and this struct together. A guard page lies below them.
    size: usize,
    /// The signal stack that the program has set, while the kernel has ours.
    programs_stack: Cell<stack_t>,
    /// What the program has given to `pthread_create`.
    start: Option<ThreadStart>,
}

#[derive(Clone, Copy)]
struct ThreadStart {
    routine: StartRoutine,
    argument: *mut c_void,
}

/// Gives this thread a signal stack, and every thread that is started from now on.
pub(crate) fn prepare_threads() -> Option<()> {
    if KEY.get().is_none() {
        let mut key = 0;
        // SAFETY: the pointer is valid for the call.
        if unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) } != 0 {
            return None;
        }
        let _may_be_set_already = KEY.replace(None, key);
    }
    if ThreadSignalState::current().is_none() {
        let thread = ThreadSignalState::new(USUAL_OWN_STACK, None)?;
        if guest::thread_id() == std::process::id() {
            thread.own_stack.note_start_of_program();
        }
        thread.enter();
    }
    Some(())
}

/// Does what `pthread_create` would seem to do without us. `create` calls libc's with a routine and its argument.
#[inline]
pub(super) fn start(
    attributes: Option<&pthread_attr_t>,
    routine: StartRoutine,
    argument: *mut c_void,
    create: impl FnOnce(StartRoutine, *mut c_void) -> c_int,
) -> c_int {
    if KEY.get().is_none() || !is_in_use() {
        return create(routine, argument);
    }
    let start = ThreadStart { routine, argument };
    let Some(thread) = keeping_errno(|| ThreadSignalState::new(stack_size(attributes), Some(start))) else {
        return create(routine, argument);
    };
    if let Some(parent) = ThreadSignalState::current() {
        thread.mask.inherit(&parent.mask);
    }
    let error = create(run_thread, ptr::from_ref(thread).cast_mut().cast());
    if error != 0 {
        // SAFETY: no thread was started, so nothing uses the state.
        unsafe { thread.unmap() };
    }
    error
}

/// False once the process has entered a sandbox, which may forbid the calls that a thread's state takes.
fn is_in_use() -> bool {
    timer::are_running() || (Hook::Sampler.is_on() && !action::is_given_back())
}

/// Runs `work` with signals blocked, if [`is_in_use`].
///
/// A thread that is about to enter a sandbox waits for those that have all signals blocked. So either it waits for
/// `work`, or the second look finds that `work` must not run.
fn while_in_use<T>(work: impl FnOnce() -> T) -> Option<T> {
    if !is_in_use() {
        return None;
    }
    undisturbed(|| is_in_use().then(work))
}

/// The size of the own stack of a thread with these attributes.
fn stack_size(attributes: Option<&pthread_attr_t>) -> usize {
    let mut size = USUAL_OWN_STACK;
    if let Some(attributes) = attributes {
        // SAFETY: both pointers are valid for the call.
        unsafe { libc::pthread_attr_getstacksize(attributes, &mut size) };
    }
    size
}

fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The routine with which a new thread starts. It ends in a tail call, so it leaves no frame under the program's.
unsafe extern "C-unwind" fn run_thread(thread: *mut c_void) -> *mut c_void {
    // SAFETY: `start` has given this thread its `ThreadSignalState`, with the program's routine and argument.
    unsafe {
        let thread = &*thread.cast::<ThreadSignalState>();
        begin_thread(thread);
        let ThreadStart { routine, argument } = thread.start.unwrap_unchecked();
        routine(argument)
    }
}

/// This is a function of its own, since its variables would rule the tail call out.
#[inline(never)]
fn begin_thread(thread: &'static ThreadSignalState) {
    thread.own_stack.note_start_of_thread();
    let has_begun = while_in_use(|| {
        thread.enter();
        thread.timer.start(News::ThreadStarted);
    });
    if has_begun.is_some() {
        mask::unblock_in_kernel();
    } else {
        mask::restore_in_kernel(thread);
    }
}

/// Runs when a thread ends.
unsafe extern "C" fn end_thread(thread: *mut c_void) {
    // SAFETY: the key has only a `ThreadSignalState` as its value. The stack is unmapped only once the kernel has let go of it.
    unsafe {
        let thread = &*thread.cast::<ThreadSignalState>();
        let Some(is_released) = while_in_use(|| {
            thread.timer.end();
            !thread.is_ours(&kernels_stack()) || real_sigaltstack(&NO_STACK, ptr::null_mut()) == 0
        }) else {
            return;
        };
        mask::restore_in_kernel(thread);
        if is_released {
            thread.unmap();
        }
    }
}

/// The signal stack that the kernel has for this thread.
fn kernels_stack() -> stack_t {
    let mut stack = NO_STACK;
    // SAFETY: the pointer is valid for the call.
    unsafe { real_sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// Whether a signal stack has room for the kernel's frame, and for our handler up to where it changes stacks.
fn is_large_enough(stack: &stack_t) -> bool {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    /// The size of the kernel's frame, for kernels that do not say.
    const USUAL_FRAME: usize = 5 << 10;
    const HANDLER: usize = 1 << 10;
    // SAFETY: the call takes no pointer.
    let frame = keeping_errno(|| unsafe { libc::getauxval(AT_MINSIGSTKSZ) }) as usize;
    stack.ss_flags & SS_DISABLE == 0 && stack.ss_size >= frame.max(USUAL_FRAME) + HANDLER
}

impl ThreadSignalState {
    /// Maps a guard page, a signal stack and the state, in that order.
    fn new(own_stack_size: usize, start: Option<ThreadStart>) -> Option<&'static Self> {
        // This is a multiple of every page size.
        let size = own_stack_size.clamp(SMALLEST_STACK, LARGEST_STACK).next_multiple_of(SMALLEST_STACK);
        let memory = sys::map(page_size() + size);
        if memory.is_null() {
            return None;
        }
        // SAFETY: the mapping is new, and its end is aligned for a `ThreadSignalState`.
        unsafe {
            libc::mprotect(memory.cast(), page_size(), libc::PROT_NONE);
            let thread = memory.add(page_size() + size).cast::<Self>().sub(1);
            thread.write(Self {
                mask: ProgramMask::default(),
                timer: ThreadTimer::default(),
                own_stack: OwnStack::of_size(own_stack_size),
                size,
                programs_stack: Cell::new(NO_STACK),
                start,
            });
            Some(&*thread)
        }
    }

    /// Nothing may use the thread's state or its stack afterwards.
    unsafe fn unmap(&self) {
        // SAFETY: the caller's promise.
        unsafe { sys::unmap(self.stack().ss_sp.cast::<u8>().sub(page_size()), page_size() + self.size) }
    }

    /// A thread has no state if it was there before the interpreter was loaded, or if libc has started it by itself.
    #[inline]
    pub(in crate::sampler) fn current() -> Option<&'static Self> {
        // SAFETY: the key's value is null, or a `ThreadSignalState` that lasts as long as this thread uses it.
        unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<Self>().as_ref() }
    }

    /// Makes this the state of the current thread.
    fn enter(&'static self) {
        undisturbed(|| {
            let Some(&key) = KEY.get() else { return };
            // SAFETY: the key exists.
            if unsafe { libc::pthread_setspecific(key, ptr::from_ref(self).cast()) } == 0 {
                self.use_our_stack_if_needed(kernels_stack());
            }
        });
    }

    /// Our signal stack, which ends where this struct starts.
    fn stack(&self) -> stack_t {
        let ss_size = self.size - mem::size_of::<Self>();
        let start = ptr::with_exposed_provenance_mut(ptr::from_ref(self).expose_provenance() - ss_size);
        stack_t { ss_sp: start, ss_flags: 0, ss_size }
    }

    fn is_ours(&self, stack: &stack_t) -> bool {
        stack.ss_sp == self.stack().ss_sp
    }

    /// Gives the kernel our stack, unless `programs`, the stack that the kernel has now, is large enough.
    fn use_our_stack_if_needed(&self, programs: stack_t) {
        if !is_large_enough(&programs) {
            self.programs_stack.set(programs);
            // SAFETY: the stack stays mapped for as long as the kernel has it.
            unsafe { real_sigaltstack(&self.stack(), ptr::null_mut()) };
        }
    }

    /// Does what `sigaltstack` would seem to do without us. The error is an `errno`.
    pub(super) fn exchange_stack(&self, new: Option<stack_t>) -> Result<stack_t, c_int> {
        // For a moment the kernel has the program's stack, however small.
        undisturbed(|| {
            let mut old = kernels_stack();
            let is_on_ours = self.is_ours(&old) && old.ss_flags & SS_ONSTACK != 0;
            if self.is_ours(&old) {
                old = self.programs_stack.get();
                if is_on_ours && old.ss_flags & SS_DISABLE == 0 {
                    old.ss_flags |= SS_ONSTACK;
                }
            }
            let Some(new) = new else { return Ok(old) };
            if is_on_ours && old.ss_flags & SS_DISABLE != 0 {
                // Without us this handler would be on no signal stack, and its return would undo the change.
                return Ok(old);
            }
            // SAFETY: the pointer is valid for the call, and the stack is the program's affair.
            if unsafe { real_sigaltstack(&new, ptr::null_mut()) } != 0 {
                return Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL));
            }
            self.use_our_stack_if_needed(kernels_stack());
            Ok(old)
        })
    }
}
