//! The two wire types of protocol buffers that pprof uses.

/// An encoded message. Each method appends the field with the given number.
#[derive(Default)]
pub(super) struct Message(pub(super) Vec<u8>);

impl Message {
    pub(super) fn integer(mut self, field: u64, value: u64) -> Self {
        self.varint(field << 3);
        self.varint(value);
        self
    }

    pub(super) fn integers(self, field: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut packed = Self::default();
        values.into_iter().for_each(|value| packed.varint(value));
        self.message(field, packed)
    }

    pub(super) fn message(mut self, field: u64, message: Self) -> Self {
        self.varint(field << 3 | 2);
        self.varint(message.0.len() as u64);
        self.0.extend(message.0);
        self
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
