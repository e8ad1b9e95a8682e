//! What can be known of a HotSpot JVM from outside, without disturbing it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use jitperf_code::text::printable_path;
use jitperf_target::procfs::{self, MemoryMap};
use jitperf_target::{Target, contents, memory};
use memchr::memmem;

/// No table of HotSpot's has this many rows. The process could claim any number.
const MOST_ROWS: u64 = 10_000;
const LARGEST_COUNTERS: u64 = 2 << 20;

pub(super) struct RunningJvm {
    pid: u32,
    /// The addresses of the variables that it exports for debuggers.
    symbols: BTreeMap<Vec<u8>, u64>,
    /// From JDK 9 on, its threads have names in `/proc`.
    pub(super) names_threads: bool,
    /// Whether it makes its socket again if that has been removed.
    pub(super) restarts_listener: bool,
}

/// The flags that decide what SIGQUIT does. They may come from files, so the command line does not tell.
#[derive(Clone, Copy)]
pub(super) struct SignalFlags {
    pub(super) disables_attach: bool,
    pub(super) leaves_signals_alone: bool,
}

impl RunningJvm {
    /// `None` if the process has only Java's launcher so far.
    pub(super) fn find(pid: u32) -> Result<Option<Self>> {
        let mut has_other_jvm = false;
        for library in
            crate::in_process(pid).iter().filter(|loaded| loaded.runtime.id() == crate::hotspot::ID)
        {
            let bytes = match &library.bytes {
                Ok(bytes) => bytes,
                Err(error) => bail!("its {} cannot be read: {error}", printable_path(&library.path)),
            };
            let Some(binary) = library.binary() else { continue };
            let has_export = |wanted: &str| binary.exports().any(|(name, _)| name == wanted.as_bytes());
            if has_export("gHotSpotVMStructs") {
                let variables = binary.exports().filter(|(name, _)| name.starts_with(b"gHotSpotVM"));
                return Ok(Some(Self {
                    pid,
                    symbols: variables.map(|(name, address)| (name.to_vec(), address)).collect(),
                    names_threads: has_export("JVM_DefineModule"),
                    // That came in updates of several releases, so the version does not tell.
                    restarts_listener: memmem::find(bytes, b"Restart Attach Listener").is_some(),
                }));
            }
            has_other_jvm |= has_export("JNI_CreateJavaVM");
        }
        ensure!(!has_other_jvm, "it is not HotSpot");
        Ok(None)
    }

    /// The flags are final once the JVM handles SIGQUIT.
    pub(super) fn signal_flags(&self, target: &Target) -> Option<SignalFlags> {
        self.flags_in_memory().or_else(|| flags_in_counters(target))
    }

    fn flags_in_memory(&self) -> Option<SignalFlags> {
        let flags = ["JVMFlag", "Flag"].into_iter().find_map(|name| self.flag_table(name))?;
        Some(SignalFlags {
            disables_attach: self.flag(&flags, "DisableAttachMechanism")?,
            leaves_signals_alone: self.flag(&flags, "ReduceSignalUsage")?,
        })
    }

    /// `class` is the name of its rows' type.
    fn flag_table(&self, class: &str) -> Option<FlagTable> {
        let field =
            |name, column| self.look_up("Struct", &[("TypeName", class), ("FieldName", name)], column);
        Some(FlagTable {
            first: self.word(field("flags", "Address")?)?,
            count: self.word(field("numFlags", "Address")?)?,
            row_size: self.look_up("Type", &[("TypeName", class)], "Size")?,
            name_offset: field("_name", "Offset")?,
            value_offset: field("_addr", "Offset")?,
        })
    }

    fn flag(&self, table: &FlagTable, name: &str) -> Option<bool> {
        let mut rows = rows(table.first, table.row_size).take(table.count.min(MOST_ROWS) as usize);
        let row = rows.find(|row| self.points_to(row.wrapping_add(table.name_offset), name))?;
        let [value] = self.read(self.word(row.wrapping_add(table.value_offset))?)?;
        Some(value != 0)
    }

    /// A column of the row with these `names`, in `gHotSpotVMStructs` or `gHotSpotVMTypes`.
    fn look_up(&self, table: &str, names: &[(&str, &str)], column: &str) -> Option<u64> {
        let variable =
            |name: &str| self.word(*self.symbols.get(format!("gHotSpotVM{table}{name}").as_bytes())?);
        let offset = |column: &str| variable(&format!("Entry{column}Offset"));
        let names: Vec<_> =
            names.iter().map(|&(column, name)| Some((offset(column)?, name))).collect::<Option<_>>()?;
        // The last row has no name.
        let is_used = |row: &u64| self.word(row.wrapping_add(names[0].0)).is_some_and(|name| name != 0);
        let row = rows(variable("s")?, variable("EntryArrayStride")?)
            .take_while(is_used)
            .find(|row| names.iter().all(|&(offset, name)| self.points_to(row.wrapping_add(offset), name)))?;
        self.word(row.wrapping_add(offset(column)?))
    }

    /// Whether there is a pointer to this C string at `address`.
    fn points_to(&self, address: u64, text: &str) -> bool {
        let mut found = vec![0; text.len() + 1];
        let size = self.word(address).map_or(0, |start| memory::read(self.pid, start, &mut found));
        found[..size].strip_suffix(&[0]) == Some(text.as_bytes())
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.read(address).map(u64::from_ne_bytes)
    }

    fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (memory::read(self.pid, address, &mut bytes) == N).then_some(bytes)
    }
}

/// Where HotSpot keeps the names and the values of its `-XX` flags.
struct FlagTable {
    first: u64,
    count: u64,
    row_size: u64,
    name_offset: u64,
    /// Of the pointer to the value.
    value_offset: u64,
}

fn rows(first: u64, size: u64) -> impl Iterator<Item = u64> {
    (0..MOST_ROWS).map(move |index| first.wrapping_add(index.wrapping_mul(size)))
}

/// Yama may keep us out of a JVM's memory. The file of its counters says whether it can be attached to.
fn flags_in_counters(target: &Target) -> Option<SignalFlags> {
    const NAME: &[u8] = b"sun.rt.jvmCapabilities";
    let is_counters = |map: &&MemoryMap| {
        let folder = procfs::path_of(map).and_then(|path| path.parent()?.file_name());
        folder.is_some_and(|name| name.as_encoded_bytes().starts_with(b"hsperfdata_"))
            && procfs::path_of(map).is_some_and(|path| path.ends_with(target.own_pid.to_string()))
    };
    let mappings = procfs::mappings(target.pid).ok()?;
    let file = target.open_listed(mappings.iter().find(is_counters)?).ok()?;
    let counters = contents::copy_range(&file, 0..LARGEST_COUNTERS).ok()?;
    let value = &counters[memmem::find(&counters, NAME)? + NAME.len()..];
    let first_digit = value.iter().find(|&&byte| byte != 0)?;
    Some(SignalFlags { disables_attach: *first_digit != b'1', leaves_signals_alone: false })
}
