use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

use super::fork::{Process, process};

/// State that threads share, and that survives a fork at any moment.
///
/// Each process has a lock of its own. A child takes over its parent's value, unless a thread that it does not
/// have was changing it. The caller sees to it that no signal handler can find the lock held.
pub struct Shared<T: 'static>(AtomicPtr<(Process, Mutex<T>)>);

impl<T: Default + Send> Shared<T> {
    /// The value is made at its first use.
    #[allow(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Runs `work` under the lock.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.own().lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn own(&self) -> &Mutex<T> {
        let process = process();
        loop {
            let seen = self.0.load(Acquire);
            // SAFETY: it is null, or a box that is never freed.
            let inherited = match unsafe { seen.as_ref() } {
                Some((owner, value)) if *owner == process => return value,
                other => other,
            };
            let new = &*Box::leak(Box::new((process, Mutex::default())));
            // Other threads wait until the value has moved in.
            let mut value = new.1.lock().unwrap_or_else(PoisonError::into_inner);
            let has_won =
                self.0.compare_exchange(seen, ptr::from_ref(new).cast_mut(), AcqRel, Acquire).is_ok();
            if let Some(Ok(mut old)) = inherited.filter(|_| has_won).map(|(_, old)| old.try_lock()) {
                *value = mem::take(&mut *old);
            }
        }
    }
}
