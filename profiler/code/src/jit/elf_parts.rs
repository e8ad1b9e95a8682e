//! A logged function, as genelf takes it.

use std::borrow::Cow;

use jitperf_cfi::Rules;
use jitperf_genelf::{ElfFunction, InlineTree, Line};

use super::JitFunction;

/// Owns what an [`ElfFunction`] borrows.
pub struct ElfParts<'a> {
    name: Cow<'a, str>,
    code: Cow<'a, [u8]>,
    rules: Rules,
    lines: Vec<Line<'a>>,
    inlines: Option<InlineTree<'a>>,
}

impl<'a> ElfParts<'a> {
    /// The function's name, lines and inlines, with this code and these rules.
    pub fn new(function: &'a JitFunction, code: Cow<'a, [u8]>, rules: Rules) -> Self {
        Self { name: function.name(), code, rules, lines: function.lines(), inlines: function.inlines() }
    }

    /// The function at an offset in a file's code, or at an address.
    pub fn at(&self, offset: u64) -> ElfFunction<'_> {
        let function = ElfFunction::new(&self.name, &self.code).at(offset).rules(&self.rules);
        match &self.inlines {
            Some(inlines) => function.inlines(inlines),
            None => function.lines(&self.lines),
        }
    }
}
