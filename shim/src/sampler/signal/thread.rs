//! Gives each thread a signal stack, so that a sample takes none of the thread's own.
//!
//! The kernel puts several kilobytes on a stack before it calls a handler. A thread with a small stack, or a fiber, may
//! not have them. A signal stack that the program sets is used in place of ours, unless it is too small.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use jitperf_guest::{Slot, keeping_errno, undisturbed};
use libc::{SS_DISABLE, SS_ONSTACK, pthread_attr_t, pthread_key_t, stack_t};

use super::exports::libcs_sigaltstack;
use super::mask::{self, Belief};
use crate::settings::Hook;
use crate::sys;

/// The program's handlers that ask for a signal stack run on ours if it has set none. They would have had the thread's
/// own stack, so ours is as large, within these bounds. The largest is too small for a huge page.
const SMALLEST_STACK: usize = 64 << 10;
const LARGEST_STACK: usize = 1536 << 10;
const NO_STACK: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

/// Leads to a thread's [`Thread`]. The loader may allocate when a thread-local variable is read, and this does not.
static KEY: Slot<pthread_key_t> = Slot::new();

pub(super) type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What is kept for a thread. It lies just above the thread's signal stack, and only that thread uses it.
#[repr(align(64))]
pub(super) struct Thread {
    pub(super) mask: Belief,
    /// Of the signal stack, with this struct. A guard page lies below.
    size: usize,
    /// What the program has set, while the kernel has our stack.
    programs_stack: Cell<stack_t>,
    /// What the program has given to `pthread_create`.
    start: Option<(Routine, *mut c_void)>,
}

/// Gives this thread a signal stack, and every thread that is started from now on.
pub(crate) fn prepare_threads() -> Option<()> {
    if KEY.get().is_none() {
        let mut key = 0;
        // SAFETY: the pointer is valid for the call.
        if unsafe { libc::pthread_key_create(&mut key, Some(leave)) } != 0 {
            return None;
        }
        let _another_thread_did = KEY.replace(None, key);
    }
    if Thread::current().is_none() {
        Thread::new(LARGEST_STACK, None)?.enter();
    }
    Some(())
}

/// Does what `pthread_create` would seem to do without us. `create` is libc's, for a routine and its argument.
#[inline]
pub(super) fn start(
    attributes: Option<&pthread_attr_t>,
    routine: Routine,
    argument: *mut c_void,
    create: impl FnOnce(Routine, *mut c_void) -> c_int,
) -> c_int {
    let is_wanted = KEY.get().is_some() && Hook::Sampler.is_on();
    let thread = if is_wanted {
        keeping_errno(|| Thread::new(stack_size(attributes), Some((routine, argument))))
    } else {
        None
    };
    let Some(thread) = thread else { return create(routine, argument) };
    if let Some(parent) = Thread::current() {
        thread.mask.inherit(&parent.mask);
    }
    let error = create(begin, ptr::from_ref(thread).cast_mut().cast());
    if error != 0 {
        // SAFETY: no thread has got it.
        unsafe { thread.unmap() };
    }
    error
}

/// For a thread with these attributes. It is a multiple of every page size.
fn stack_size(attributes: Option<&pthread_attr_t>) -> usize {
    let mut own = LARGEST_STACK;
    if let Some(attributes) = attributes {
        // SAFETY: both pointers are valid for the call.
        unsafe { libc::pthread_attr_getstacksize(attributes, &mut own) };
    }
    own.clamp(SMALLEST_STACK, LARGEST_STACK).next_multiple_of(SMALLEST_STACK)
}

fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// It ends in a tail call, so it leaves no frame under the program's.
unsafe extern "C-unwind" fn begin(thread: *mut c_void) -> *mut c_void {
    // SAFETY: `start` has given this thread its `Thread`, with the program's routine and argument.
    unsafe {
        let thread = &*thread.cast::<Thread>();
        thread.enter();
        mask::adopt();
        let (routine, argument) = thread.start.unwrap_unchecked();
        routine(argument)
    }
}

/// Runs when a thread ends.
unsafe extern "C" fn leave(thread: *mut c_void) {
    // SAFETY: the key has only a `Thread` as its value. The stack is unmapped only once the kernel has let go of it.
    unsafe {
        let thread = &*thread.cast::<Thread>();
        mask::give_back(thread);
        if !thread.is_ours(&in_kernel()) || libcs_sigaltstack(&NO_STACK, ptr::null_mut()) == 0 {
            thread.unmap();
        }
    }
}

fn in_kernel() -> stack_t {
    let mut stack = NO_STACK;
    // SAFETY: the pointer is valid for the call.
    unsafe { libcs_sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// Whether a signal stack has room for the kernel's frame, and for our handler up to where it changes stacks.
fn is_large_enough(stack: &stack_t) -> bool {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    /// For kernels that do not say.
    const USUAL_FRAME: usize = 5 << 10;
    const HANDLER: usize = 1 << 10;
    // SAFETY: the call takes no pointer.
    let frame = keeping_errno(|| unsafe { libc::getauxval(AT_MINSIGSTKSZ) }) as usize;
    stack.ss_flags & SS_DISABLE == 0 && stack.ss_size >= frame.max(USUAL_FRAME) + HANDLER
}

impl Thread {
    fn new(size: usize, start: Option<(Routine, *mut c_void)>) -> Option<&'static Self> {
        let memory = sys::map(page_size() + size);
        if memory.is_null() {
            return None;
        }
        // SAFETY: the mapping is new, and its end is aligned for a `Thread`.
        unsafe {
            libc::mprotect(memory.cast(), page_size(), libc::PROT_NONE);
            let thread = memory.add(page_size() + size).cast::<Self>().sub(1);
            thread.write(Self { mask: Belief::default(), size, programs_stack: Cell::new(NO_STACK), start });
            Some(&*thread)
        }
    }

    /// Nothing may use the thread's state or its stack afterwards.
    unsafe fn unmap(&self) {
        // SAFETY: the caller's promise.
        unsafe { sys::unmap(self.stack().ss_sp.cast::<u8>().sub(page_size()), page_size() + self.size) }
    }

    /// A thread has none if it was there before the interpreter was loaded, or if libc has started it by itself.
    #[inline]
    pub(super) fn current() -> Option<&'static Self> {
        // SAFETY: the key's value is null, or a `Thread` that lasts as long as this thread uses it.
        unsafe { libc::pthread_getspecific(*KEY.get()?).cast::<Self>().as_ref() }
    }

    fn enter(&'static self) {
        undisturbed(|| {
            let Some(&key) = KEY.get() else { return };
            // SAFETY: the key exists.
            if unsafe { libc::pthread_setspecific(key, ptr::from_ref(self).cast()) } == 0 {
                self.stand_in_if_needed(in_kernel());
            }
        });
    }

    fn stack(&self) -> stack_t {
        let ss_size = self.size - mem::size_of::<Self>();
        let start = ptr::with_exposed_provenance_mut(ptr::from_ref(self).expose_provenance() - ss_size);
        stack_t { ss_sp: start, ss_flags: 0, ss_size }
    }

    fn is_ours(&self, stack: &stack_t) -> bool {
        stack.ss_sp == self.stack().ss_sp
    }

    /// `programs` is the stack that the kernel has now.
    fn stand_in_if_needed(&self, programs: stack_t) {
        if !is_large_enough(&programs) {
            self.programs_stack.set(programs);
            // SAFETY: the stack stays mapped for as long as the kernel has it.
            unsafe { libcs_sigaltstack(&self.stack(), ptr::null_mut()) };
        }
    }

    /// Does what `sigaltstack` would seem to do without us. The error is an `errno`.
    pub(super) fn exchange_stack(&self, new: Option<stack_t>) -> Result<stack_t, c_int> {
        // For a moment the kernel has the program's stack, however small.
        undisturbed(|| {
            let mut old = in_kernel();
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
            if unsafe { libcs_sigaltstack(&new, ptr::null_mut()) } != 0 {
                return Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL));
            }
            self.stand_in_if_needed(in_kernel());
            Ok(old)
        })
    }
}
