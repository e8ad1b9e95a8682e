//! PHP. A walker reads its frames at each sample, in the process or from outside. Its JIT keeps the same frames.

mod frames;

use std::sync::Arc;

use jitperf_engine::{FrameReader, RuntimeId};

use crate::interface::names::RolePrefixes;
use crate::walked::{self, NameTag};
use crate::{
    BinaryContents, LoadedRuntime, OutsideWalker, Runtime, SourceName, SourcePath, SymbolRole, WalkRefusal,
};

const ID: RuntimeId = RuntimeId::new(jitperf_php::ID);
const TAG: NameTag = NameTag("php::");

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["execute_ex"],
    collectors: &["zend_gc_collect_cycles"],
    compilers: &["compile_file", "compile_string"],
    loggers: &[],
};

pub(crate) struct Php;

impl Runtime for Php {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "PHP"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("zend_execute")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["php", "php-fpm", "php-cgi", "libphp"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        walked::chain_from_outside(jitperf_php::Php::identify(&loaded.space, &loaded.binary()?))
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::PhpFrames))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        TAG.read(logged)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        SourcePath::in_packages(path, &["/vendor/", "/share/php/"]).filter(|_| path.ends_with(".php"))
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }
}
