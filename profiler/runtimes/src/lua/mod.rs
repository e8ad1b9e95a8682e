//! Lua 5.4. A walker reads its frames at each sample, in the process or from outside.

mod frames;
mod names;

use std::sync::Arc;

use jitperf_engine::{FrameReader, RuntimeId};

use crate::interface::names::RolePrefixes;
use crate::walked::{self, NameTag};
use crate::{
    BinaryContents, LoadedRuntime, OutsideWalker, Runtime, SourceName, SourcePath, SymbolRole, WalkRefusal,
};

const ID: RuntimeId = RuntimeId::new(jitperf_lua::ID);
const TAG: NameTag = NameTag("lua::");

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["luaV_execute"],
    collectors: &["luaC_step", "luaC_fullgc"],
    compilers: &["luaY_parser"],
    loggers: &[],
};

pub(crate) struct Lua;

impl Runtime for Lua {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "Lua"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("lua_ident")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["lua", "liblua"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        walked::chain_from_outside(jitperf_lua::Lua::identify(&loaded.space, &loaded.binary()?))
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::LuaFrames))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        TAG.read(logged)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        SourcePath::in_packages(path, &["/share/lua/5.4/"])
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }
}
