use jitdump_format::Sink;

use crate::Error;

/// Bytes that are appended a field at a time. With a `Vec`, each field would cost a call to `memcpy`.
#[derive(Default)]
pub(crate) struct Buffer {
    room: Vec<u8>,
    /// Past the end of `room` if there was no memory for more.
    length: usize,
}

impl Buffer {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.length = 0;
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.room.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<&[u8], Error> {
        self.room.get(..self.length).ok_or(Error::NO_MEMORY)
    }

    /// The last `size` bytes, which have just been put in.
    pub(crate) fn last(&mut self, size: usize) -> Result<&mut [u8], Error> {
        self.room_at(self.length - size, size).ok_or(Error::NO_MEMORY)
    }

    #[inline(always)]
    fn room_at(&mut self, start: usize, size: usize) -> Option<&mut [u8]> {
        self.room.get_mut(start..)?.get_mut(..size)
    }

    #[cold]
    fn grow(&mut self, end: usize) {
        const FIRST_SIZE: usize = 4096;
        let size = end.next_power_of_two().max(FIRST_SIZE);
        let is_whole = self.length <= self.room.len();
        if is_whole && self.room.try_reserve_exact(size - self.room.len()).is_ok() {
            self.room.resize(size, 0);
        }
    }
}

impl Sink for Buffer {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let start = self.length;
        // The cold call is not given the bytes, so that fields go straight from registers to their place.
        if self.room_at(start, bytes.len()).map(|room| room.copy_from_slice(bytes)).is_none() {
            self.grow(start + bytes.len());
            if let Some(room) = self.room_at(start, bytes.len()) {
                room.copy_from_slice(bytes);
            }
        }
        self.length = start + bytes.len();
    }
}

impl AsMut<[u8]> for Buffer {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        self.room.get_mut(..self.length).unwrap_or_default()
    }
}
