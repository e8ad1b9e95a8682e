//! The tables in which HotSpot describes its own C++ types, and the table of its `-XX` flags.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use jitperf_sampler::{AddressSpace, MemoryReader, PAGE_SIZE};

use crate::ReadValues;

/// No table of HotSpot's has this many rows. The process could claim any number.
const MOST_ROWS: u64 = 10_000;
/// Longer names are cut. None of those that are looked up is as long.
const LONGEST_NAME: usize = 128;

/// Gives the address of a symbol that the JVM's library exports.
type FindSymbol<'a> = dyn Fn(&CStr) -> Option<u64> + 'a;

/// The addresses of the exported variables that lead to the tables.
pub struct TableSymbols {
    fields: OneTable<5>,
    types: OneTable<2>,
    short_constants: OneTable<2>,
    long_constants: OneTable<2>,
}

/// The variables that hold the address of a table's first row, the size of a row, and the offsets of `N` columns.
struct OneTable<const N: usize> {
    first_row: u64,
    row_size: u64,
    columns: [u64; N],
}

impl TableSymbols {
    /// `None` if the binary is not HotSpot's library.
    pub fn find(symbol: &FindSymbol<'_>) -> Option<Self> {
        Some(Self {
            fields: OneTable::find(
                symbol,
                "Struct",
                ["TypeName", "FieldName", "TypeString", "Offset", "Address"],
            )?,
            types: OneTable::find(symbol, "Type", ["TypeName", "Size"])?,
            short_constants: OneTable::find(symbol, "IntConstant", ["Name", "Value"])?,
            long_constants: OneTable::find(symbol, "LongConstant", ["Name", "Value"])?,
        })
    }
}

impl<const N: usize> OneTable<N> {
    fn find(symbol: &FindSymbol<'_>, table: &str, column_names: [&str; N]) -> Option<Self> {
        let variable = |suffix: &str| symbol(&CString::new(format!("gHotSpotVM{table}{suffix}")).ok()?);
        let mut columns = [0; N];
        for (column, name) in columns.iter_mut().zip(column_names) {
            *column = variable(&format!("Entry{name}Offset"))?;
        }
        Some(Self { first_row: variable("s")?, row_size: variable("EntryArrayStride")?, columns })
    }

    /// The words in the columns of each row. The table ends with a row whose first column is null.
    fn rows(&self, memory: &mut MemoryReader) -> Option<Vec<[u64; N]>> {
        let first_row = memory.word(self.first_row, 0)?;
        let row_size = memory.word(self.row_size, 0)?;
        let mut offsets = [0; N];
        for (offset, variable) in offsets.iter_mut().zip(self.columns) {
            *offset = memory.word(variable, 0)?;
        }

        let mut rows = Vec::new();
        for index in 0..MOST_ROWS {
            let address = first_row.checked_add(index.checked_mul(row_size)?)?;
            let fields = memory.fields(address, u8::try_from(row_size).ok()?.into())?;
            let row = offsets.map(|offset| fields.word(offset));
            if row[0] == 0 {
                return Some(rows);
            }
            rows.push(row);
        }
        None
    }
}

/// A copy of the tables. A field has a name like `JavaThread::_osthread`.
#[derive(Default)]
pub struct Tables {
    fields: BTreeMap<String, Field>,
    sizes: BTreeMap<String, u64>,
    constants: BTreeMap<String, u64>,
    /// The address of each flag's value.
    flags: BTreeMap<String, u64>,
}

struct Field {
    type_name: String,
    offset: u64,
    /// It is 0 unless the field is static.
    address: u64,
}

impl Tables {
    /// The library's constructors fill the tables in, so rows may be missing until the JVM has started.
    pub fn read(space: &AddressSpace, symbols: &TableSymbols) -> Option<Self> {
        let memory = &mut MemoryReader::default();
        memory.reset(space.clone());
        let mut tables = Self::default();
        for [class, name, type_name, offset, address] in symbols.fields.rows(memory)? {
            let name = format!("{}::{}", read_name(memory, class)?, read_name(memory, name)?);
            let type_name = if type_name == 0 { String::new() } else { read_name(memory, type_name)? };
            tables.fields.insert(name, Field { type_name, offset, address });
        }
        for [name, size] in symbols.types.rows(memory)? {
            tables.sizes.insert(read_name(memory, name)?, size);
        }
        for [name, value] in symbols.short_constants.rows(memory)? {
            tables.constants.insert(read_name(memory, name)?, (value as u32).into());
        }
        for [name, value] in symbols.long_constants.rows(memory)? {
            tables.constants.insert(read_name(memory, name)?, value);
        }
        tables.flags = ["JVMFlag", "Flag"].into_iter().find_map(|class| tables.read_flags(memory, class))?;
        Some(tables)
    }

    /// `class` is the type of the rows.
    fn read_flags(&self, memory: &mut MemoryReader, class: &str) -> Option<BTreeMap<String, u64>> {
        let first_row = memory.word(self.address(&format!("{class}::flags"))?, 0)?;
        let count = memory.word(self.address(&format!("{class}::numFlags"))?, 0)?;
        let row_size = u8::try_from(self.size_of(class)?).ok()?;
        let name_offset = self.offset(&format!("{class}::_name"))?;
        let value_offset = self.offset(&format!("{class}::_addr"))?;

        let mut flags = BTreeMap::new();
        for index in 0..count.min(MOST_ROWS) {
            let row = memory.fields(first_row.checked_add(index * u64::from(row_size))?, row_size.into())?;
            let (name, value) = (row.word(name_offset), row.word(value_offset));
            if name != 0 {
                flags.insert(read_name(memory, name)?, value);
            }
        }
        Some(flags)
    }

    /// An offset is below 4 GiB, so sums of a few cannot overflow.
    pub fn offset(&self, field: &str) -> Option<u64> {
        u32::try_from(self.fields.get(field)?.offset).ok().map(u64::from)
    }

    /// The address of a static field.
    pub fn address(&self, field: &str) -> Option<u64> {
        Some(self.fields.get(field)?.address).filter(|&address| address != 0)
    }

    pub(crate) fn type_of(&self, field: &str) -> Option<&str> {
        Some(&self.fields.get(field)?.type_name)
    }

    pub(crate) fn size_of(&self, type_name: &str) -> Option<u64> {
        u32::try_from(*self.sizes.get(type_name)?).ok().map(u64::from)
    }

    pub(crate) fn constant(&self, name: &str) -> Option<u64> {
        self.constants.get(name).copied()
    }

    /// The value that a boolean flag has now. `None` if this JVM lacks the flag.
    pub fn flag(&self, space: &AddressSpace, name: &str) -> Option<bool> {
        let [value] = space.bytes(*self.flags.get(name)?, 0)?;
        Some(value != 0)
    }
}

/// Reads a C string. No read crosses the end of a page, since the next page may not be mapped.
fn read_name(memory: &mut MemoryReader, start: u64) -> Option<String> {
    let mut name = Vec::new();
    while name.len() < LONGEST_NAME {
        let address = start.checked_add(name.len() as u64)?;
        let size = (PAGE_SIZE - address as usize % PAGE_SIZE).min(LONGEST_NAME - name.len());
        let piece = memory.fields(address, size)?.0;
        if let Ok(rest) = CStr::from_bytes_until_nul(piece) {
            name.extend_from_slice(rest.to_bytes());
            break;
        }
        name.extend_from_slice(piece);
    }
    Some(String::from_utf8_lossy(&name).into_owned())
}
