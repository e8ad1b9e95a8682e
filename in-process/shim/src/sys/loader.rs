//! Asks the dynamic loader for libraries and their symbols.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use jitperf_guest::keeping_errno;
use jitperf_object::Header;
use object::read::elf::{FileHeader, Sym};
use object::{NativeEndian, elf};

type Symbol = NonNull<c_void>;

fn symbol(handle: *mut c_void, name: &CStr) -> Option<Symbol> {
    // SAFETY: each caller gives a valid handle.
    keeping_errno(|| found(unsafe { libc::dlsym(handle, name.as_ptr()) }))
}

/// The host must not take the loader's complaint for one of its own.
fn found(pointer: *mut c_void) -> Option<Symbol> {
    if pointer.is_null() {
        // SAFETY: the call takes no argument.
        unsafe { libc::dlerror() };
    }
    NonNull::new(pointer)
}

/// The first definition in the global scope.
pub(crate) fn global_symbol(name: &CStr) -> Option<Symbol> {
    symbol(libc::RTLD_DEFAULT, name)
}

/// The first definition in the global scope after this library.
pub(crate) fn next_symbol(name: &CStr) -> Option<Symbol> {
    symbol(libc::RTLD_NEXT, name)
}

/// The function of libc, or of a library that was preloaded later, that a hook hides.
pub(crate) struct Next<F> {
    function: AtomicPtr<c_void>,
    /// A copy, so that the constructor touches no page of strings.
    name: [u8; 24],
    signature: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    /// `F` must be the type of libc's function `name`.
    pub(crate) const unsafe fn new(name: &str) -> Self {
        let mut copy = [0; 24];
        assert!(name.len() < copy.len());
        copy.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self { function: AtomicPtr::new(ptr::null_mut()), name: copy, signature: PhantomData }
    }

    #[inline]
    pub(crate) fn get(&self) -> F {
        self.if_found().unwrap_or_else(|| self.find())
    }

    /// The function, if it has been looked up.
    #[inline]
    pub(crate) fn if_found(&self) -> Option<F> {
        // SAFETY: the promise made to `new`.
        NonNull::new(self.function.load(Relaxed)).map(|function| unsafe { mem::transmute_copy(&function) })
    }

    #[cold]
    fn find(&self) -> F {
        // Nothing comes next if the user has preloaded libc itself, and first.
        for scope in [libc::RTLD_NEXT, libc::RTLD_DEFAULT] {
            // SAFETY: the name ends in a NUL.
            self.function.store(unsafe { libc::dlsym(scope, self.name.as_ptr().cast()) }, Relaxed);
            if let Some(function) = self.if_found() {
                return function;
            }
        }
        std::process::abort()
    }
}

/// A library that is loaded, or the program.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Library {
    /// What the loader has added to the addresses in its file.
    pub(crate) bias: usize,
    /// Empty for the program.
    name: CString,
}

impl Library {
    /// In the order in which they were loaded, from the program on.
    pub(crate) fn all() -> Vec<Self> {
        unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
            // SAFETY: the loader gives a valid description, and the pointer that it was given.
            unsafe {
                let library = Library::new((*info).dlpi_addr as usize, (*info).dlpi_name);
                (*all.cast::<Vec<Library>>()).push(library);
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: the pointer is what `add` takes it for.
        unsafe { libc::dl_iterate_phdr(Some(add), ptr::from_mut(&mut all).cast()) };
        all
    }

    /// The one that holds `address`. It does not wait for a `dlopen` that is running constructors.
    pub(crate) fn at(address: usize) -> Option<Self> {
        type Search = (usize, Option<Library>);
        unsafe extern "C" fn check(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
            // SAFETY: the loader gives a valid description, and the pointer that it was given.
            unsafe {
                let (info, (address, found)) = (&*info, &mut *search.cast::<Search>());
                let (bias, segments) = (
                    info.dlpi_addr as usize,
                    std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                );
                let mut loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
                if loaded.any(|it| {
                    address.wrapping_sub(bias.wrapping_add(it.p_vaddr as usize)) < it.p_memsz as usize
                }) {
                    *found = Some(Library::new(bias, info.dlpi_name));
                }
                found.is_some().into()
            }
        }
        let mut search: Search = (address, None);
        // SAFETY: the pointer is what `check` takes it for.
        unsafe { libc::dl_iterate_phdr(Some(check), ptr::from_mut(&mut search).cast()) };
        search.1
    }

    /// Whether it is the program, or its file's name starts so.
    pub(crate) fn is_program_or(&self, start: &[u8]) -> bool {
        self.name.is_empty() || self.path().file_name().is_some_and(|name| name.as_bytes().starts_with(start))
    }

    /// Loads libgcc for good, if it is not there yet.
    pub(crate) fn libgcc() -> Option<Self> {
        const NAME: &CStr = c"libgcc_s.so.1";
        // SAFETY: the name is a string.
        found(unsafe { libc::dlopen(NAME.as_ptr(), libc::RTLD_LAZY) })?;
        Some(Self { bias: 0, name: NAME.into() })
    }

    unsafe fn new(bias: usize, name: *const c_char) -> Self {
        // SAFETY: the caller gives null or a string.
        Self { bias, name: if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } }.into() }
    }

    pub(crate) fn path(&self) -> &Path {
        if self.name.is_empty() {
            Path::new("/proc/self/exe")
        } else {
            Path::new(OsStr::from_bytes(self.name.to_bytes()))
        }
    }

    /// The address of a variable that only the file's own symbol table has.
    pub(crate) fn hidden_variable(&self, name: &CStr) -> Option<usize> {
        let file = &*super::map_file(self.path())?;
        let sections = Header::parse(file).ok()?.sections(NativeEndian, file).ok()?;
        let symbols = sections.symbols(NativeEndian, file, elf::SHT_SYMTAB).ok()?;
        let mut data = symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT);
        let symbol = data.find(|symbol| {
            !symbol.is_undefined(NativeEndian)
                && symbol.name(NativeEndian, symbols.strings()) == Ok(name.to_bytes())
        })?;
        Some((symbol.st_value(NativeEndian) as usize).wrapping_add(self.bias))
    }

    /// The first definition in the library or in those that it needs, unless that is this library's.
    pub(crate) fn symbol(&self, name: &CStr) -> Option<Symbol> {
        // SAFETY: the name is a string, and no library is loaded or run.
        let handle = found(unsafe { libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })?;
        let symbol = symbol(handle.as_ptr(), name);
        // SAFETY: the handle is not used again.
        unsafe { libc::dlclose(handle.as_ptr()) };
        symbol.filter(|symbol| Self::at(symbol.addr().get()) != Self::at((found as *const ()).addr()))
    }
}
