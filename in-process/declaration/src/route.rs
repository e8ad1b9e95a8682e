//! The way from one structure to a value in another.

const MOST_LOADS: usize = 4;

/// Leads from the address of a structure to a value, through up to four fields.
///
/// `Route::field(a).then(b)` is C's `x->a->b`, where `a` and `b` are the offsets of the fields.
// The C interface takes this as it is, so any bytes must be a valid value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[repr(C)]
pub struct Route {
    pub(crate) offsets: [i32; MOST_LOADS],
    pub(crate) addend: i32,
    pub(crate) loads: u8,
    /// The bytes of the last field, or 0 for a pointer.
    pub(crate) size: u8,
    /// One of the constants below.
    pub(crate) state: u16,
}

const UNSET: u16 = 0;
const SET: u16 = 1;
const OFFSET_TOO_LARGE: u16 = 2;

impl Route {
    /// No route.
    pub const NONE: Self = Self { offsets: [0; MOST_LOADS], addend: 0, loads: 0, size: 0, state: UNSET };
    /// Leads to the structure's own address.
    pub const ITSELF: Self = Self { state: SET, ..Self::NONE };

    /// Leads to the pointer that the structure has at this offset.
    pub const fn field(offset: usize) -> Self {
        Self::ITSELF.then(offset)
    }

    /// Goes on to a field of the structure that the route has led to.
    pub const fn then(self, offset: usize) -> Self {
        let mut route = self.plus(offset as isize);
        if (route.loads as usize) < MOST_LOADS {
            route.offsets[route.loads as usize] = route.addend;
        }
        route.loads = route.loads.saturating_add(1);
        route.addend = 0;
        route
    }

    /// Adds a number of bytes, as for an array or a structure that lies within another.
    pub const fn plus(mut self, bytes: isize) -> Self {
        let sum = (self.addend as i64).saturating_add(bytes as i64);
        self.addend = sum as i32;
        if self.addend as i64 != sum {
            self.state = OFFSET_TOO_LARGE;
        }
        self
    }

    /// Says that the last field is an unsigned number of 1, 2, 4 or 8 bytes, and no pointer.
    pub const fn sized(self, bytes: u8) -> Self {
        Self { size: bytes, ..self }
    }

    /// Whether this is anything but [`Route::NONE`].
    pub const fn is_set(&self) -> bool {
        self.state != UNSET
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.state > SET {
            Err("a route of the declaration has an offset beyond 2 GiB")
        } else if usize::from(self.loads) > MOST_LOADS {
            Err("a route of the declaration leads through more than 4 fields")
        } else if !matches!(self.size, 0 | 1 | 2 | 4 | 8) {
            Err("the size of a field in the declaration is not 1, 2, 4 or 8")
        } else {
            Ok(())
        }
    }

    /// The value that the route leads to from `start`. `load` reads a number at an address. It is given the number's
    /// size in bytes, or 0 for a pointer.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn follow(&self, start: u64, mut load: impl FnMut(u64, u8) -> Option<u64>) -> Option<u64> {
        let offsets = self.offsets.get(..self.loads.into()).filter(|_| self.is_set())?;
        let mut value = start;
        for (index, &offset) in offsets.iter().enumerate() {
            let size = if index + 1 == offsets.len() { self.size } else { 0 };
            value = load(value.checked_add_signed(offset.into())?, size)?;
        }
        value.checked_add_signed(self.addend.into())
    }
}

/// A question about a frame. It holds if the value at the end of a route, cut to a mask, equals a given value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[repr(C)]
pub struct Test {
    pub(crate) route: Route,
    pub(crate) mask: u64,
    pub(crate) value: u64,
}

impl Test {
    /// No test.
    pub const NONE: Self = Self::masked(Route::NONE, 0, 0);

    /// Holds if the route leads to this value.
    pub const fn equals(route: Route, value: u64) -> Self {
        Self::masked(route, u64::MAX, value)
    }

    /// Holds if the route leads to a value that has all of these bits.
    pub const fn has_bits(route: Route, bits: u64) -> Self {
        Self::masked(route, bits, bits)
    }

    /// Holds if the bits of `mask` are as in `value`.
    pub const fn masked(route: Route, mask: u64, value: u64) -> Self {
        Self { route, mask, value }
    }

    /// Whether this is anything but [`Test::NONE`].
    pub const fn is_set(&self) -> bool {
        self.route.is_set()
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.value & !self.mask == 0 {
            Ok(())
        } else {
            Err("a test of the declaration can never hold, since its value has bits outside its mask")
        }
    }

    /// `None` if the test is not set, or if its route cannot be followed. `load` is as for [`Route::follow`].
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn holds(&self, start: u64, load: impl FnMut(u64, u8) -> Option<u64>) -> Option<bool> {
        Some(self.route.follow(start, load)? & self.mask == self.value)
    }
}

#[test]
fn only_the_last_field_has_the_size() {
    let route = Route::ITSELF.plus(4).then(4).then(16).sized(2).plus(-1);
    let load = |address, size| match (address, size) {
        (108, 0) => Some(200),
        (216, 2) => Some(7),
        _ => None,
    };
    assert_eq!(route.follow(100, load), Some(6));
    assert_eq!(route.follow(101, load), None);
    assert_eq!(Route::NONE.follow(100, load), None);
}
