//! Where a function's records are in its dump.
//!
//! A dump can hold millions of functions, of which few are sampled. Much of the time that reading it takes goes into
//! getting memory for them, so the common case is kept small.

use std::num::{NonZeroU32, NonZeroU64};

use jitdump_format::{INTERPRETED, Load};

/// What is kept of a load record.
pub(super) struct Logged {
    /// The offset of the load record.
    pub(super) load: u64,
    pub(super) code_index: u64,
    /// The low half of the load's time. It shows whether a running process has overwritten the record.
    pub(super) time: u32,
    pub(super) is_bytecode: bool,
    companions: StoredCompanions,
}

/// The offsets of the records that describe a load further.
#[derive(Clone, Copy)]
pub(super) struct Companions {
    pub(super) debug: Option<NonZeroU64>,
    /// A JITDebugInfo2 record.
    pub(super) inlines: Option<NonZeroU64>,
    pub(super) unwind: Option<NonZeroU64>,
    /// The function that the unwind record came before, if that is another function. The tables count from its code.
    pub(super) unwind_owner: Option<CodeSpan>,
}

#[derive(Clone, Copy)]
pub(super) struct CodeSpan {
    pub(super) address: u64,
    pub(super) size: u32,
}

enum StoredCompanions {
    /// How many bytes before the load each record starts. The unwind record is the function's own.
    Before {
        debug: Option<NonZeroU32>,
        inlines: Option<NonZeroU32>,
        unwind: Option<NonZeroU32>,
    },
    Anywhere(Box<Companions>),
}

impl StoredCompanions {
    #[inline]
    fn new(load: u64, companions: Companions) -> Self {
        Self::before(load, &companions).unwrap_or_else(|| Self::Anywhere(Box::new(companions)))
    }

    /// `None` if the small form cannot hold these companions.
    #[inline]
    fn before(load: u64, companions: &Companions) -> Option<Self> {
        if companions.unwind_owner.is_some() {
            return None;
        }
        let distance = |offset: Option<NonZeroU64>| match offset {
            Some(offset) => u32::try_from(load.checked_sub(offset.get())?).ok().map(NonZeroU32::new),
            None => Some(None),
        };
        Some(Self::Before {
            debug: distance(companions.debug)?,
            inlines: distance(companions.inlines)?,
            unwind: distance(companions.unwind)?,
        })
    }
}

impl Logged {
    /// `offset` and `time` are those of the record `load`.
    #[inline]
    pub(super) fn new(offset: u64, time: u64, load: &Load<'_>, companions: Companions) -> Self {
        Self {
            load: offset,
            code_index: load.code_index,
            time: time as u32,
            is_bytecode: load.name.starts_with(INTERPRETED),
            companions: StoredCompanions::new(offset, companions),
        }
    }

    pub(super) fn companions(&self) -> Companions {
        let offset = |distance: Option<NonZeroU32>| NonZeroU64::new(self.load - u64::from(distance?.get()));
        match self.companions {
            StoredCompanions::Before { debug, inlines, unwind } => Companions {
                debug: offset(debug),
                inlines: offset(inlines),
                unwind: offset(unwind),
                unwind_owner: None,
            },
            StoredCompanions::Anywhere(ref companions) => **companions,
        }
    }

    pub(super) fn set_debug(&mut self, debug: Option<NonZeroU64>) {
        self.companions = StoredCompanions::new(self.load, Companions { debug, ..self.companions() });
    }
}
