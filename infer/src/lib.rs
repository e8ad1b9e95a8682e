//! Derives unwind rules from a function's machine code.
