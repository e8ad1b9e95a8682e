//! State that threads share, and that survives a fork at any moment.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Mutex, PoisonError};
use std::{mem, process, ptr};

/// Each process has a lock of its own. A child takes over its parent's value, unless a thread that it does not
/// have was changing it.
///
/// For use inside [`as_guest`](super::as_guest), where no signal handler can find the lock held. The work must
/// not wait for any other lock: neither the agent's nor the loader's.
pub(crate) struct Shared<T: 'static>(AtomicPtr<(u32, Mutex<T>)>);

impl<T: Default + Send> Shared<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.own().lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn own(&self) -> &Mutex<T> {
        let pid = process::id();
        loop {
            let seen = self.0.load(Acquire);
            // SAFETY: it is null, or a box that is never freed.
            let inherited = match unsafe { seen.as_ref() } {
                Some((owner, value)) if *owner == pid => return value,
                other => other,
            };
            let new = &*Box::leak(Box::new((pid, Mutex::default())));
            // Other threads wait until the value has moved in.
            let mut value = new.1.lock().unwrap_or_else(PoisonError::into_inner);
            if self.0.compare_exchange(seen, ptr::from_ref(new).cast_mut(), AcqRel, Acquire).is_ok()
                && let Some(Ok(mut old)) = inherited.map(|(_, old)| old.try_lock())
            {
                *value = mem::take(&mut *old);
            }
        }
    }
}
