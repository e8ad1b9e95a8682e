//! Asks the dynamic loader for libraries and their symbols.

use std::cmp::Reverse;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, slice};

use jitperf_chain::LoadedBinary;
use jitperf_guest::keeping_errno;
use jitperf_object::Header;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{NativeEndian, elf};

type SymbolAddress = NonNull<c_void>;

fn symbol(handle: *mut c_void, name: &CStr) -> Option<SymbolAddress> {
    // SAFETY: each caller gives a valid handle.
    keeping_errno(|| non_null(unsafe { libc::dlsym(handle, name.as_ptr()) }))
}

/// Checks a result of the loader. After a failure it clears `dlerror`, which the host would take for its own error.
fn non_null(pointer: *mut c_void) -> Option<SymbolAddress> {
    if pointer.is_null() {
        // SAFETY: the call takes no argument.
        unsafe { libc::dlerror() };
    }
    NonNull::new(pointer)
}

/// The first definition in the global scope.
pub(crate) fn global_symbol(name: &CStr) -> Option<SymbolAddress> {
    symbol(libc::RTLD_DEFAULT, name)
}

/// The first definition in the global scope after this library.
pub(crate) fn next_symbol(name: &CStr) -> Option<SymbolAddress> {
    symbol(libc::RTLD_NEXT, name)
}

/// The function of libc, or of a library that was preloaded later, that a hook hides.
pub(crate) struct Next<F> {
    function: AtomicPtr<c_void>,
    /// The name is copied here, so that the constructor touches no page of strings.
    name: [u8; 24],
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// `F` must be the type of libc's function `name`.
    pub(crate) const unsafe fn new(name: &str) -> Self {
        let mut copy = [0; 24];
        assert!(name.len() < copy.len());
        let (start, _zeros) = copy.split_at_mut(name.len());
        start.copy_from_slice(name.as_bytes());
        Self { function: AtomicPtr::new(ptr::null_mut()), name: copy, signature: PhantomData }
    }

    #[inline]
    pub(crate) fn get(&self) -> F {
        self.if_found().unwrap_or_else(|| self.find())
    }

    /// The function, if it has been looked up.
    #[inline]
    pub(crate) fn if_found(&self) -> Option<F> {
        let function = NonNull::new(self.function.load(Relaxed))?;
        // SAFETY: the promise made to `new`.
        Some(unsafe { mem::transmute_copy(&function) })
    }

    #[cold]
    fn find(&self) -> F {
        /// Stands in for a function that this glibc is too old to have.
        extern "C" fn missing() -> c_int {
            // SAFETY: libc gives each thread a valid place.
            unsafe { *libc::__errno_location() = libc::ENOSYS };
            -1
        }
        // The look-up also fails if the user has preloaded libc ahead of this library. Then no hook is ever called.
        // SAFETY: the name ends in a NUL.
        let function = non_null(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr().cast()) });
        let function = function.map_or(missing as *mut c_void, NonNull::as_ptr);
        self.function.store(function, Relaxed);
        // SAFETY: the promise made to `new`.
        unsafe { mem::transmute_copy(&function) }
    }
}

/// The loader's description of a file that is loaded.
struct LoadedFile<'a>(&'a libc::dl_phdr_info);

struct Segment {
    start: usize,
    size: usize,
    size_in_file: usize,
    is_writable: bool,
    is_executable: bool,
}

impl LoadedFile<'_> {
    /// Calls `visit` for each file from the program on, until it gives an answer. It does not wait for a `dlopen` that
    /// is running constructors.
    fn find_map<T>(mut visit: impl FnMut(&LoadedFile<'_>) -> Option<T>) -> Option<T> {
        type Visit<'a> = &'a mut dyn FnMut(&LoadedFile<'_>) -> bool;
        unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: the loader gives a valid description, and the pointer that it was given.
            unsafe { (*visit.cast::<Visit<'_>>())(&LoadedFile(&*info)).into() }
        }
        let mut answer = None;
        let mut visit: Visit<'_> = &mut |loaded| {
            answer = visit(loaded);
            answer.is_some()
        };
        // SAFETY: the pointer is what `call` takes it for.
        unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
        answer
    }

    fn segments(&self) -> impl Iterator<Item = Segment> {
        // SAFETY: the loader's headers last as long as its description.
        let headers = unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| Segment {
            start: (self.0.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize),
            size: header.p_memsz as usize,
            size_in_file: header.p_filesz as usize,
            is_writable: header.p_flags & libc::PF_W != 0,
            is_executable: header.p_flags & libc::PF_X != 0,
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments().any(|segment| address.wrapping_sub(segment.start) < segment.size)
    }

    fn library(&self) -> LoadedLibrary {
        // SAFETY: the loader gives null or a string.
        let name = unsafe { self.0.dlpi_name.as_ref().map_or(c"", |name| CStr::from_ptr(name)) };
        LoadedLibrary { bias: self.0.dlpi_addr as usize, name: name.into() }
    }
}

/// Whether the file that holds `address` has Go's runtime.
pub(crate) fn lies_in_go_code(address: usize) -> bool {
    /// These bytes start `.go.buildinfo`, which Go's linker writes into every file, and which stripping leaves.
    const MAGIC: &[u8] = b"\xff Go buildinf:";
    let has_magic = |loaded: &LoadedFile<'_>| {
        let mut data = loaded.segments().filter(|segment| segment.is_writable);
        data.any(|segment| {
            let bytes = super::read_bytes(segment.start, segment.size_in_file).unwrap_or_default();
            memchr::memmem::find(&bytes, MAGIC).is_some()
        })
    };
    LoadedFile::find_map(|loaded| loaded.holds(address).then(|| has_magic(loaded))) == Some(true)
}

/// A library that is loaded, or the program.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct LoadedLibrary {
    /// What the loader has added to the addresses in its file.
    pub(crate) bias: usize,
    /// Empty for the program.
    name: CString,
}

impl LoadedLibrary {
    /// All libraries in the order in which they were loaded. The program comes first.
    pub(crate) fn all() -> Vec<Self> {
        let mut all = Vec::new();
        LoadedFile::find_map(|loaded| {
            all.push(loaded.library());
            None::<()>
        });
        all
    }

    /// The program, as far as [`Self::symbol`] needs it.
    pub(crate) fn program() -> Self {
        Self { bias: 0, name: CString::default() }
    }

    /// The library that holds `address`.
    pub(crate) fn at(address: usize) -> Option<Self> {
        LoadedFile::find_map(|loaded| loaded.holds(address).then(|| loaded.library()))
    }

    /// From the start of the library's first segment to the end of its last.
    pub(crate) fn extent(&self) -> Option<Range<usize>> {
        LoadedFile::find_map(|loaded| {
            let last = loaded.segments().last().filter(|_| loaded.library() == *self)?;
            Some(loaded.segments().next()?.start..last.start + last.size)
        })
    }

    pub(crate) fn is_program(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether the name of the library's file starts with `prefix`.
    pub(crate) fn is_named(&self, prefix: &[u8]) -> bool {
        self.path().file_name().is_some_and(|name| name.as_bytes().starts_with(prefix))
    }

    /// A search for symbols takes the loader's lock, for which an unrelated library's thread must not wait. So an
    /// interpreter is looked for only in the program, and in a library whose name starts with `prefix`.
    pub(crate) fn if_program_or_named(&self, prefix: &[u8]) -> Option<&Self> {
        (self.is_program() || self.is_named(prefix)).then_some(self)
    }

    /// Loads libgcc for good, if it is not there yet.
    pub(crate) fn libgcc() -> Option<Self> {
        const NAME: &CStr = c"libgcc_s.so.1";
        // SAFETY: the name is a string.
        non_null(unsafe { libc::dlopen(NAME.as_ptr(), libc::RTLD_LAZY) })?;
        Some(Self { bias: 0, name: NAME.into() })
    }

    pub(crate) fn path(&self) -> &Path {
        if self.name.is_empty() {
            Path::new("/proc/self/exe")
        } else {
            Path::new(OsStr::from_bytes(self.name.to_bytes()))
        }
    }

    /// The address of a symbol by the tables in the library's file. This takes no lock of the loader's, and finds a symbol
    /// that is not exported too.
    pub(crate) fn symbol_in_file(&self, name: &CStr) -> Option<usize> {
        Some(self.extent_in_file(name)?.start)
    }

    /// As [`Self::symbol_in_file`], with the symbol's end.
    pub(crate) fn extent_in_file(&self, name: &CStr) -> Option<Range<usize>> {
        let file = &*super::map_file(self.path())?;
        let sections = Header::parse(file).ok()?.sections(NativeEndian, file).ok()?;
        let symbol = [elf::SHT_DYNSYM, elf::SHT_SYMTAB].into_iter().find_map(|kind| {
            let symbols = sections.symbols(NativeEndian, file, kind).ok()?;
            // One pass over the strings is much quicker than a look at each symbol's name.
            let strings = sections.section(symbols.string_section()).ok()?.data(NativeEndian, file).ok()?;
            memchr::memmem::find_iter(strings, name.to_bytes_with_nul()).find_map(|offset| {
                let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined(NativeEndian));
                defined.find(|symbol| symbol.st_name(NativeEndian) as usize == offset)
            })
        })?;
        let start = (symbol.st_value(NativeEndian) as usize).wrapping_add(self.bias);
        Some(start..start.checked_add(symbol.st_size(NativeEndian) as usize)?)
    }

    /// The first definition in the library or in those that it needs, unless that definition is our own hook.
    pub(crate) fn symbol(&self, name: &CStr) -> Option<SymbolAddress> {
        // SAFETY: the name is a string, and no library is loaded or run.
        let handle =
            non_null(unsafe { libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })?;
        let symbol = symbol(handle.as_ptr(), name);
        // SAFETY: the handle is not used again.
        unsafe { libc::dlclose(handle.as_ptr()) };
        let address_in_shim = (non_null as *const ()).addr();
        symbol.filter(|symbol| Self::at(symbol.addr().get()) != Self::at(address_in_shim))
    }
}

impl LoadedBinary for LoadedLibrary {
    fn symbol(&self, name: &CStr) -> Option<u64> {
        Some(self.symbol(name)?.addr().get() as u64)
    }

    fn find_text(&self, text: &str) -> Option<u64> {
        let mut segments = LoadedFile::find_map(|loaded| {
            let constants = loaded.segments().filter(|segment| !segment.is_writable);
            (loaded.library() == *self).then(|| Vec::from_iter(constants))
        })?;
        // Constants come last, and only older linkers put them in one segment with the code.
        segments.sort_by_key(|segment| (segment.is_executable, Reverse(segment.start)));
        segments.iter().find_map(|segment| {
            // SAFETY: the segment is readable and never changes, and the library is the one whose code has called us.
            let bytes = unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(segment.start), segment.size_in_file)
            };
            Some((segment.start + memchr::memmem::find(bytes, text.as_bytes())?) as u64)
        })
    }

    fn is_64_bit(&self) -> bool {
        usize::BITS == 64
    }
}
