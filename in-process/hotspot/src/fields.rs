//! Decodes the table of a class's fields, which has had two forms.

use jitperf_sampler::AddressSpace;

use crate::{Class, ReadValues, Tables};

/// In bytes. Only classes of the JDK are decoded, and their tables are far smaller.
const LARGEST_TABLE: usize = 1 << 16;
/// One of HotSpot's arrays has its elements after a length of this size.
const LENGTH_SIZE: u64 = 4;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Field {
    /// An index into the class's constant pool, or into the JVM's own symbols if the field is injected.
    pub(crate) name_index: u32,
    pub(crate) offset: u32,
    /// Whether the JVM has added the field, so that Java code cannot see it.
    pub(crate) is_injected: bool,
}

/// Where an `InstanceKlass` has the table.
pub(crate) enum FieldTable {
    /// Up to JDK 20, each field has six numbers of 16 bits.
    Rows { array: u64, count: u64 },
    /// From JDK 21 on, the numbers have variable length.
    Stream { array: u64 },
}

impl FieldTable {
    pub(crate) fn new(tables: &Tables) -> Option<Self> {
        if let Some(array) = tables.offset("InstanceKlass::_fieldinfo_stream") {
            return Some(Self::Stream { array });
        }
        Some(Self::Rows {
            array: tables.offset("InstanceKlass::_fields")?,
            count: tables.offset("InstanceKlass::_java_fields_count")?,
        })
    }

    pub(crate) fn read(&self, space: &AddressSpace, class: Class) -> Option<Vec<Field>> {
        match *self {
            Self::Rows { array, count } => {
                let bytes = read_array(space, space.pointer(class.0, array)?, 2)?;
                let count = space.short(class.0, count)?;
                Some(bytes.as_chunks().0.iter().take(count.into()).map(decode_row).collect())
            }
            Self::Stream { array } => decode_stream(&read_array(space, space.pointer(class.0, array)?, 1)?),
        }
    }
}

fn read_array(space: &AddressSpace, array: u64, element_size: usize) -> Option<Vec<u8>> {
    let length = space.int(array, 0)? as usize;
    let mut bytes = vec![0; length.checked_mul(element_size).filter(|&size| size <= LARGEST_TABLE)?];
    space.read([(array.checked_add(LENGTH_SIZE)?, &mut bytes[..])])?;
    Some(bytes)
}

fn decode_row(row: &[u8; 12]) -> Field {
    /// The offset is stored above a tag of this many bits.
    const TAG_BITS: u32 = 2;
    let slot = |index: usize| u32::from(u16::from_ne_bytes([row[2 * index], row[2 * index + 1]]));
    Field { name_index: slot(1), offset: (slot(5) << 16 | slot(4)) >> TAG_BITS, is_injected: false }
}

fn decode_stream(mut bytes: &[u8]) -> Option<Vec<Field>> {
    const INJECTED: u32 = 1 << 1;
    /// Each of these flags announces one more number: an initial value, a generic signature, and a contention group.
    const WITH_A_NUMBER: u32 = 1 << 0 | 1 << 2 | 1 << 4;
    let mut next = || take_number(&mut bytes);
    let declared_count = next()?;
    let injected_count = next()?;
    let mut fields = Vec::new();
    for _ in 0..declared_count.checked_add(injected_count)? {
        let name_index = next()?;
        let _signature_index = next()?;
        let offset = next()?;
        let _access_flags = next()?;
        let flags = next()?;
        for _ in 0..(flags & WITH_A_NUMBER).count_ones() {
            next()?;
        }
        fields.push(Field { name_index, offset, is_injected: flags & INJECTED != 0 });
    }
    Some(fields)
}

/// Decodes HotSpot's UNSIGNED5. A number has up to five digits of base 64, lowest first, each stored plus one. A byte
/// below 192 is the last.
fn take_number(bytes: &mut &[u8]) -> Option<u32> {
    let mut number = 0_u32;
    for position in 0..5 {
        let byte = *bytes.split_off_first()?;
        number = number.wrapping_add(u32::from(byte.checked_sub(1)?) << (6 * position));
        if byte < 192 {
            break;
        }
    }
    Some(number)
}

#[test]
fn a_stream_is_decoded_unless_it_is_cut_short() {
    let counts = [2, 2];
    let generic_field = [201, 3, 8, 13, 3, 5, 10];
    let injected_field = [6, 7, 17, 1, 3];
    let stream = [&counts[..], &generic_field, &injected_field].concat();
    let expected = [
        Field { name_index: 200 + 2 * 64, offset: 12, is_injected: false },
        Field { name_index: 5, offset: 16, is_injected: true },
    ];
    assert_eq!(decode_stream(&stream).unwrap(), expected);
    for size in 0..stream.len() {
        assert_eq!(decode_stream(&stream[..size]), None);
    }
}
