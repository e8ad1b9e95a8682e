//! Reads the names that runtimes give their code. A name in no known form stays as it is.

mod dart;
mod java;
mod v8;

use jitperf_stacks::{Frame, FrameKind};

use super::roles::Host;
use super::{Author, Tier};

/// How compilers mark a part or a copy of a function.
const CLONES: &[&str] = &[".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part.", " [clone "];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Reading {
    pub(super) name: String,
    pub(super) home: String,
    pub(super) start: (u32, u32),
    pub(super) tier: Option<Tier>,
    /// `None` if only `home` can tell.
    pub(super) author: Option<Author>,
    /// Whether it is generated code that belongs to the runtime.
    pub(super) is_stub: bool,
}

impl Reading {
    fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn stub(name: &str) -> Self {
        Self { is_stub: true, author: Some(Author::Standard), ..Self::named(name) }
    }
}

pub(super) fn read(frame: &Frame, host: Option<Host>) -> Reading {
    let name = &*frame.function;
    let reading = match (frame.kind, host) {
        (FrameKind::Jit, _) if name.starts_with("py::") => python(name),
        (FrameKind::Jit, _) if name.starts_with("JSC-") => javascript_core(name),
        (FrameKind::Jit, Some(Host::Java)) => java::read(name),
        (FrameKind::Jit, Some(Host::Dart)) => dart::read(name),
        (FrameKind::Jit, _) => v8::read(name),
        _ => CLONES.iter().filter_map(|mark| name.find(mark)).min().map(|end| Reading::named(&name[..end])),
    };
    reading.unwrap_or_else(|| Reading::named(name))
}

/// `py::QUALNAME:FILE`
fn python(name: &str) -> Option<Reading> {
    let (name, file) = name.strip_prefix("py::")?.split_once(':')?;
    Some(Reading { home: file.into(), ..Reading::named(name) })
}

/// `JSC-TIER: NAME#HASH`. The hash of the function's text is all that tells namesakes apart.
fn javascript_core(logged: &str) -> Option<Reading> {
    let (tier, rest) = match logged.split_once(": ")? {
        ("JSC-Baseline", rest) => (Tier::Baseline, rest),
        ("JSC-DFG", rest) => (Tier::Dfg, rest),
        ("JSC-FTL", rest) => (Tier::Optimized, rest),
        (kind, _) if kind.contains("Wasm") || kind.contains("Yarr") => return None,
        _ => return Some(Reading::stub(logged)),
    };
    let (name, hash) = rest.split_at(rest.rfind('#')?);
    let name = if name.is_empty() { "(anonymous)" } else { name };
    Some(Reading { home: hash.into(), tier: Some(tier), ..Reading::named(name) })
}

#[test]
fn names_read_as_in_the_source() {
    let (dart, java) = (Some(Host::Dart), Some(Host::Java));
    for (host, logged, expected) in [
        (None, "py::View.get:/srv/a:b.py", "View.get|/srv/a:b.py|0|"),
        (None, "JS:*get size /my app/a.js:3:14", "get size|/my app/a.js|3|optimized"),
        (None, "LazyCompile:~ node:fs:10:1", "(anonymous)|node:fs|10|interpreted"),
        (None, "JS:+'f file:///a%20b.mjs:1:2", "f|/a b.mjs|1|maglev"),
        (None, "Script:~ /a.js:1:1", "(top level)|/a.js|1|interpreted"),
        (None, "JS:^open [eval]:1:9", "open|[eval]|1|baseline"),
        (None, "JS:wl_leaf-3-turbofan", "wl_leaf||0|optimized"),
        (None, "JSC-DFG: hash#A8xwPL", "hash|#A8xwPL|0|dfg"),
        (None, "toy::mix", "toy::mix||0|"),
        (dart, "*dart.core_StringBuffer__addPart@0150898", "StringBuffer._addPart|dart.core|0|optimized"),
        (dart, "::_wl_leaf", "wl_leaf||0|unoptimized"),
        (dart, "*dart._internal_ListIterable_toList", "ListIterable.toList|dart._internal|0|optimized"),
        (dart, "dart.async_Completer_Completer.sync", "Completer.sync|dart.async|0|unoptimized"),
        (dart, "*_Member@44_get_size_<anonymous closure>", "_Member.size.<anonymous closure>||0|optimized"),
        (dart, "*dart._hash___Map&_Base&MapMixin@30__set@30", "Map._set|dart._hash|0|optimized"),
        (java, "java.util.List$2.add(int, Object)", "List$2.add(int, Object)|java.util|0|"),
        (java, "a.Main$$Lambda$14/0x0000000800c03000.run()", "Main$$Lambda.run()|a|0|"),
    ] {
        let it = read(&Frame { function: logged.into(), kind: FrameKind::Jit, ..Frame::default() }, host);
        assert_eq!(
            format!("{}|{}|{}|{}", it.name, it.home, it.start.0, it.tier.map_or("", Tier::name)),
            expected
        );
    }
}
