//! A small VM with a hand-written JIT.
