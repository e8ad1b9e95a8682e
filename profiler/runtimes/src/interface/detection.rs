//! Tells which runtime a binary holds. This is the only place that decides it.

use std::ffi::CStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_chain::LoadedBinary;
use jitperf_code::text::printable_path;
use jitperf_engine::live::read_listed_binary;
use jitperf_engine::mapped_file::path_of;
use jitperf_engine::{KnownRuntime, KnownRuntimes, MappedFile, RuntimeId};
use jitperf_sampler::AddressSpace;
use jitperf_target::procfs::{self, MMPermissions, MemoryMap};
use jitperf_target::{Target, contents};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::{ALL, Runtime, SymbolRole};

/// What an ELF file holds.
pub struct BinaryContents<'a> {
    file: object::File<'a>,
    /// The address of each symbol that the file defines.
    symbols: FxHashMap<&'a [u8], u64>,
}

impl<'a> BinaryContents<'a> {
    /// Reads the exported symbols. `None` if the bytes are not ELF, or have neither sections nor symbols.
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        if file.sections().next().is_some() {
            let symbols = defined(file.dynamic_symbols()).collect();
            return Some(Self { file, symbols });
        }
        let mut symbols = FxHashMap::default();
        for symbol in jitperf_code::exported_symbols(bytes)? {
            symbols
                .insert(&bytes[symbol.name.start as usize..symbol.name.end as usize], symbol.addresses.start);
        }
        Some(Self { file, symbols })
    }

    /// A program that has a runtime linked into it need not export any of that. A library has to.
    fn add_hidden_symbols_of_program(&mut self) {
        let is_program = self.file.kind() == object::ObjectKind::Executable
            || self.has_section(".interp")
            || !self.file.imports().is_ok_and(|mut imports| imports.next().is_some());
        if is_program {
            for (name, address) in defined(self.file.symbols()) {
                self.symbols.entry(name).or_insert(address);
            }
        }
    }

    /// Whether the file defines a function or a variable with this name. One that it only imports does not count.
    ///
    /// A library must export the symbol. In a program that is not stripped, a local symbol counts too.
    pub fn defines(&self, symbol: &str) -> bool {
        self.symbols.contains_key(symbol.as_bytes())
    }

    /// Whether the file has a section with this name.
    pub fn has_section(&self, name: &str) -> bool {
        self.file.section_by_name(name).is_some()
    }

    /// Whether this text is among the file's constants. The search reads megabytes, so test for a symbol first.
    pub fn has_text(&self, text: &str) -> bool {
        self.address_of_text(text).is_some()
    }

    fn address_of_text(&self, text: &str) -> Option<u64> {
        let constants = self.file.section_by_name(".rodata")?;
        let offset = memchr::memmem::find(constants.data().ok()?, text.as_bytes())?;
        Some(constants.address().wrapping_add(offset as u64))
    }

    fn runtime(mut self) -> Option<&'static dyn Runtime> {
        if let Some(runtime) = ALL.iter().find(|runtime| runtime.detect(&self)) {
            return Some(*runtime);
        }
        self.add_hidden_symbols_of_program();
        ALL.iter().copied().find(|runtime| runtime.detect(&self))
    }
}

fn defined<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> impl Iterator<Item = (&'a [u8], u64)> {
    let symbols = symbols.filter(|symbol| !symbol.is_undefined());
    symbols.filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol.address())))
}

/// The runtime in the binary at `path`. Without the binary's bytes, only its name can tell.
fn in_binary(path: &Path, bytes: Option<&[u8]>) -> Option<&'static dyn Runtime> {
    match bytes.and_then(BinaryContents::parse) {
        Some(binary) => binary.runtime(),
        None => in_file_named(&path.to_string_lossy()),
    }
}

/// The runtime that a binary with this path usually holds. It is for binaries that cannot be read.
pub fn in_file_named(path: &str) -> Option<&'static dyn Runtime> {
    let stem = file_stem(path);
    ALL.iter().copied().find(|runtime| runtime.file_stems().contains(&stem))
}

/// The runtime that a function with this name belongs to, by its tag or as a dispatch loop. It is for files that have
/// only names.
pub fn that_names(function: &str) -> Option<&'static dyn Runtime> {
    ALL.iter().copied().find(|runtime| {
        let has_tag = runtime.tags_its_names() && runtime.read_name(function).is_some();
        has_tag || runtime.role(function) == Some(SymbolRole::DispatchLoop)
    })
}

/// A binary's file name up to its version or its ending: `libpython` for `/lib/libpython3.13.so`.
pub fn file_stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    let end = name.find(|letter: char| letter == '.' || letter.is_ascii_digit()).unwrap_or(name.len());
    name[..end].trim_end_matches('-')
}

/// The runtimes, as the engine needs them.
pub fn for_engine() -> KnownRuntimes {
    let mut runtimes = Vec::new();
    for runtime in ALL {
        runtimes.push(KnownRuntime { id: runtime.id(), frame_reader: runtime.frame_reader() });
    }
    KnownRuntimes::new(runtimes, in_mapped_file)
}

fn in_mapped_file(file: &MappedFile) -> Option<RuntimeId> {
    let binary = file.binary().filter(|binary| binary.is_readable());
    let runtime = in_binary(&file.path, binary.map(|binary| &*binary.contents))?;
    runtime.is_shown_by_its_binary().then(|| runtime.id())
}

/// A binary that holds a runtime, in a process that is running or in a core file.
pub struct LoadedRuntime {
    /// The runtime.
    pub runtime: &'static dyn Runtime,
    /// The memory of the process.
    pub space: AddressSpace,
    /// The binary, as the process knows it.
    pub path: PathBuf,
    /// Where the binary's first byte is mapped.
    start: u64,
    pub(crate) bytes: std::io::Result<Bytes>,
    /// The process's program and where it is mapped, if the runtime is in a library.
    program: Option<(Bytes, u64)>,
}

impl LoadedRuntime {
    /// `None` if the binary that a process has loaded at `start` holds no runtime.
    pub fn in_binary(
        space: AddressSpace,
        path: &Path,
        start: u64,
        bytes: std::io::Result<Bytes>,
    ) -> Option<Self> {
        let runtime = in_binary(path, bytes.as_deref().ok())?;
        Some(Self { runtime, space, path: path.to_owned(), start, bytes, program: None })
    }

    /// The warning that the runtime's frames cannot be read, for this cause.
    pub fn without_frames(&self, cause: &str) -> String {
        format!("{} gets no {} frames: {cause}", printable_path(&self.path), self.runtime.name())
    }

    /// Another library of the running process with this id, by its [stem](file_stem).
    pub(crate) fn library_of_process(&self, pid: u32, stem: &str) -> Option<Self> {
        let mappings = procfs::mappings(pid).ok()?;
        let has_stem = |path: &Path| file_stem(&path.to_string_lossy()) == stem;
        let first = first_mappings_of_binaries(&mappings)
            .into_iter()
            .find(|first| procfs::path_of(first).is_some_and(has_stem))?;
        Some(Self {
            runtime: self.runtime,
            space: self.space.clone(),
            path: procfs::path_of(first)?.to_owned(),
            start: first.address.0,
            bytes: read_listed_binary(&Target::of(pid)?, first),
            program: None,
        })
    }

    /// As [`Self::binary`], with only the symbols that it exports. That is much quicker for a large program.
    pub(crate) fn exporting_binary(&self) -> Option<MappedBinary<'_>> {
        MappedBinary::at(self.bytes.as_deref().ok()?, self.start)
    }

    /// `None` if the binary cannot be read.
    pub(crate) fn binary(&self) -> Option<MappedBinary<'_>> {
        let mut binary = self.exporting_binary()?;
        binary.contents.add_hidden_symbols_of_program();
        // A program that uses a variable of a library has a copy of it, and the library then uses that copy too.
        if let Some(program) =
            self.program.as_ref().and_then(|(bytes, start)| MappedBinary::at(bytes, *start))
            && !self.runtime.detect(&program.contents)
        {
            for (name, address) in program.exports() {
                if let Some(own) = binary.contents.symbols.get_mut(name) {
                    *own = address.wrapping_sub(binary.bias);
                }
            }
        }
        Some(binary)
    }
}

/// A binary at the addresses that it has in a process.
pub(crate) struct MappedBinary<'a> {
    contents: BinaryContents<'a>,
    bias: u64,
}

impl<'a> MappedBinary<'a> {
    /// `start` is where the first byte is mapped.
    fn at(bytes: &'a [u8], start: u64) -> Option<Self> {
        let contents = BinaryContents::parse(bytes)?;
        let linked_start = contents.file.segments().next().map_or(0, |segment| segment.address());
        Some(Self { contents, bias: start.wrapping_sub(linked_start) })
    }

    /// The names and the addresses of the symbols that the binary exports.
    pub(crate) fn exports(&self) -> impl Iterator<Item = (&'a [u8], u64)> {
        self.contents.symbols.iter().map(|(&name, address)| (name, address.wrapping_add(self.bias)))
    }

    /// The bytes of a constant, which need not be exported.
    pub(crate) fn constant(&self, name: &CStr) -> Option<&'a [u8]> {
        let file = &self.contents.file;
        let mut symbols = file.dynamic_symbols().chain(file.symbols());
        let symbol = symbols.find(|symbol| symbol.name_bytes() == Ok(name.to_bytes()))?;
        file.section_by_index(symbol.section_index()?)
            .ok()?
            .data_range(symbol.address(), symbol.size())
            .ok()?
    }

    /// The addresses of the binary's variables.
    pub(crate) fn writable_segments(&self) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for segment in self.contents.file.segments().filter(|segment| segment.permissions().writable()) {
            let start = segment.address().wrapping_add(self.bias);
            ranges.push(start..start.saturating_add(segment.size()));
        }
        ranges
    }

    pub(crate) fn section(&self, name: &str) -> Option<u64> {
        Some(self.contents.file.section_by_name(name)?.address().wrapping_add(self.bias))
    }
}

impl LoadedBinary for MappedBinary<'_> {
    fn symbol(&self, name: &CStr) -> Option<u64> {
        Some(self.contents.symbols.get(name.to_bytes())?.wrapping_add(self.bias))
    }

    fn find_text(&self, text: &str) -> Option<u64> {
        Some(self.contents.address_of_text(text)?.wrapping_add(self.bias))
    }

    fn is_64_bit(&self) -> bool {
        self.contents.file.is_64()
    }
}

/// The binaries that hold a runtime, among those that a running process has loaded.
pub fn in_process(pid: u32) -> Vec<LoadedRuntime> {
    let Some(target) = Target::of(pid) else { return Vec::new() };
    let program = procfs::program(pid);
    let mappings = procfs::mappings(pid).unwrap_or_default();
    let mut found = Vec::new();
    let mut loaded_program = None;
    for first in first_mappings_of_binaries(&mappings) {
        let Some(listed_path) = procfs::path_of(first) else { continue };
        let bytes = if program.as_deref() == Some(listed_path) {
            let bytes = target.open_program().and_then(|file| contents::of(&file));
            loaded_program = bytes.as_ref().ok().map(|bytes| (bytes.clone(), first.address.0));
            bytes
        } else {
            read_listed_binary(&target, first)
        };
        let path = path_of(listed_path.as_os_str().as_bytes());
        found.extend(LoadedRuntime::in_binary(AddressSpace::OfThread(pid), path, first.address.0, bytes));
    }
    for loaded in &mut found {
        loaded.program = loaded_program.clone().filter(|&(_, start)| start != loaded.start);
    }
    found
}

/// For each load of a file with code, the mapping of its first byte. A file that is mapped only as data has none.
fn first_mappings_of_binaries(mappings: &[MemoryMap]) -> Vec<&MemoryMap> {
    let mut firsts = Vec::new();
    let mut latest_by_inode = FxHashMap::default();
    for mapping in mappings.iter().filter(|mapping| mapping.inode != 0) {
        let inode = (mapping.dev, mapping.inode);
        if mapping.offset == 0 {
            latest_by_inode.insert(inode, mapping);
        }
        if mapping.perms.contains(MMPermissions::EXECUTE)
            && let Some(first) = latest_by_inode.remove(&inode)
        {
            firsts.push(first);
        }
    }
    firsts
}

#[test]
fn a_stem_has_no_version() {
    let stems = ["/lib/libpython3.13.so", "luajit-2.1.17", "/usr/sbin/php-fpm8.2", "node"].map(file_stem);
    assert_eq!(stems, ["libpython", "luajit", "php-fpm", "node"]);
}
