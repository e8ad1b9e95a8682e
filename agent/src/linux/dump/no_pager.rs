//! What a build without the feature `background-thread` has in place of `pager.rs`.

use crate::platform::sys::{Pages, Window};

pub(super) struct Pager;

impl Pager {
    pub(super) fn start() -> Option<Self> {
        None
    }

    pub(super) fn populate(&self, pages: Pages, _outgrown: Option<Window>) {
        pages.populate();
    }
}
