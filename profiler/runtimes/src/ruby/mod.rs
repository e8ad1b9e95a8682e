//! CRuby. A walker reads its frames at each sample, in the process or from outside. YJIT keeps the same frames.

mod frames;

use std::sync::{Arc, LazyLock};

use jitperf_engine::{FrameReader, RuntimeId};
use regex_lite::Regex;

use crate::interface::names::RolePrefixes;
use crate::walked::{self, NameTag};
use crate::{
    Author, BinaryContents, LoadedRuntime, OutsideWalker, Runtime, SourceName, SourcePath, SymbolRole,
    WalkRefusal,
};

const ID: RuntimeId = RuntimeId::new(jitperf_ruby::ID);
const TAG: NameTag = NameTag("rb::");

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["vm_exec_core"],
    collectors: &["gc_start", "gc_continue"],
    compilers: &["rb_yjit_compile"],
    loggers: &[],
};

static STANDARD_LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/lib(64)?/ruby/\d\.\d\.\d/").expect("a valid pattern"));

pub(crate) struct Ruby;

impl Runtime for Ruby {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "Ruby"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("ruby_init")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["ruby", "libruby"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        walked::chain_from_outside(jitperf_ruby::Ruby::identify(&loaded.space, &loaded.binary()?))
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::RubyFrames))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        TAG.read(logged)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        let in_standard_library = || {
            Some(SourcePath { author: Author::Standard, short: &path[STANDARD_LIBRARY.find(path)?.end()..] })
        };
        SourcePath::in_packages(path, &["/gems/", "/vendor_ruby/", "/site_ruby/"])
            .filter(|_| path.ends_with(".rb"))
            .or_else(|| SourcePath::built_in(path, &["<internal:"]))
            .or_else(in_standard_library)
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }
}
