//! Stands for the module `unwinder` in a build without that feature.

pub(super) fn if_linked() -> Option<&'static dyn super::Listener> {
    None
}
