//! .NET's names: `RESULT [ASSEMBLY] NAMESPACE.CLASS::METHOD(PARAMETERS)[TIER]`, with types as its assembler writes them.
//! Any other name is one of the runtime's stubs.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::interface::names::starts_with_any;
use crate::{Author, SourceName, Tier};

const STANDARD_NAMESPACES: &[&str] = &["System.", "Microsoft.", "Internal.", "Interop"];
const PRECOMPILED: Tier = Tier::middle("precompiled");

/// What a type has beside its own name: its kind, its assembly, its namespace or outer class, and its number of parameters.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(class|valuetype) |\[[A-Za-z][^\[\]]*\]|\w+(`\d+)?[./]|`\d+").expect("a valid pattern")
});
static BUILT_IN_TYPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(native )?(u?int|float)\d*\b|!+\d+|,").expect("a valid pattern"));

pub(super) fn read(logged: &str) -> SourceName {
    read_method(logged).unwrap_or_else(|| SourceName::stub(logged))
}

fn read_method(logged: &str) -> Option<SourceName> {
    let (result_and_class, rest) = logged.split_once("::")?;
    let (method, rest) = rest.split_once('(')?;
    let (parameters, tier) = rest.rsplit_once(')')?;
    // The arguments of a generic class or method follow it in brackets. All its instances are one function.
    let without_arguments = |name| str::split(name, '[').next();
    let class = without_arguments(result_and_class.rsplit(' ').next()?)?;
    let (namespace, own_class) = class.rsplit_once('.').unwrap_or(("", class));
    let nested = own_class.split('+').filter_map(|name| name.split('`').next());

    let parameters = DECORATION.replace_all(parameters, "");
    let parameters = BUILT_IN_TYPE.replace_all(&parameters, |found: &Captures<'_>| as_in_c_sharp(&found[0]));
    let name = format!("{}.{}({parameters})", Vec::from_iter(nested).join("."), without_arguments(method)?);
    Some(SourceName {
        home: namespace.into(),
        tier: tier_named(tier),
        author: starts_with_any(class, STANDARD_NAMESPACES).then_some(Author::Standard),
        ..SourceName::plain(&name)
    })
}

fn as_in_c_sharp(word: &str) -> String {
    let known = match word {
        "," => ", ",
        "int8" => "sbyte",
        "uint8" => "byte",
        "int16" => "short",
        "uint16" => "ushort",
        "int32" => "int",
        "uint32" => "uint",
        "int64" => "long",
        "uint64" => "ulong",
        "native int" => "nint",
        "native uint" => "nuint",
        "float32" => "float",
        "float64" => "double",
        // The log has only the number of a generic parameter.
        _ if word.starts_with('!') => return format!("T{}", word.trim_start_matches('!')),
        _ => word,
    };
    known.into()
}

fn tier_named(tag: &str) -> Option<Tier> {
    if tag == "[PreJIT]" {
        Some(PRECOMPILED)
    } else if tag.starts_with("[Optimized") || tag.starts_with("[InstrumentedTierOptimized") {
        Some(Tier::OPTIMIZED)
    } else {
        (!tag.is_empty()).then_some(Tier::UNOPTIMIZED)
    }
}

#[test]
fn names_read_as_in_the_source() {
    for (logged, expected) in [
        ("void [P] Calls::Main(string[])[OptimizedTier1OSR]", "Calls.Main(string[])||0|optimized"),
        (
            "int32 [P] Shop.Cart`1+Inner[System.__Canon]::Sum(class [System.Private.CoreLib]System.Collections.Generic.\
             List`1<int32>,native int)[QuickJitted]",
            "Cart.Inner.Sum(List<int>, nint)|Shop|0|unoptimized",
        ),
        (
            "instance valuetype System.Span`1<!0> [System.Private.CoreLib] System.Span`1[System.Char]::Fill(!0&)[PreJIT]",
            "Span.Fill(T0&)|System|0|precompiled",
        ),
    ] {
        assert_eq!(read(logged).summary(), expected);
    }
    assert!(read("stub CreateHelper<DynamicHelper>").is_stub);
}
