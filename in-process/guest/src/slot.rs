use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A place for a value that is set without a lock, so that neither a fork nor a signal handler can find it
/// held. A value that is replaced is leaked.
pub struct Slot<T: Send + Sync>(AtomicPtr<T>, PhantomData<T>);

impl<T: Send + Sync> Slot<T> {
    /// An empty slot.
    #[allow(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// The value, once there is one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null or comes from a box that lives at least as long as the slot.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Puts `value` in if the slot still holds `seen`. The error is what another thread has put in since.
    pub fn replace(&self, seen: Option<&T>, value: T) -> Result<&T, &T> {
        let seen = seen.map_or(ptr::null_mut(), |seen| ptr::from_ref(seen).cast_mut());
        let new = Box::into_raw(Box::new(value));
        match self.0.compare_exchange(seen, new, AcqRel, Acquire) {
            // SAFETY: the slot owns the box now.
            Ok(_) => Ok(unsafe { &*new }),
            Err(_) => {
                // SAFETY: nobody else has seen the box.
                drop(unsafe { Box::from_raw(new) });
                Err(self.get().expect("a slot is never emptied"))
            }
        }
    }
}

impl<T: Send + Sync> Drop for Slot<T> {
    fn drop(&mut self) {
        let value = *self.0.get_mut();
        if !value.is_null() {
            // SAFETY: it comes from a box, and every reference to it borrowed the slot.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}
