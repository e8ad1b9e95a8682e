//! Writes ELF shared objects for JIT-compiled functions.
