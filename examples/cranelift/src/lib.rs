//! A Cranelift JIT.
