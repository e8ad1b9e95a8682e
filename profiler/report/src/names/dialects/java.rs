//! `PACKAGE.CLASS.METHOD(PARAMETERS)`. Any other name is one of the JVM's stubs.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::{Author, Reading};

const STANDARD: &[&str] = &["java.", "javax.", "jdk.", "sun.", "kotlin.", "scala."];
/// Nothing says which classes are the user's, so these are only the most common of the others.
const PACKAGES: &[&str] = &[
    "com.fasterxml.",
    "com.google.",
    "io.netty.",
    "jakarta.",
    "org.apache.",
    "org.eclipse.",
    "org.hibernate.",
    "org.springframework.",
];

/// The counter and the address in a generated class's name, which differ from run to run.
static SERIAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$\d+)?[/.+](0x[0-9a-f]+|\d+)\.").expect("a valid pattern"));

pub(super) fn read(logged: &str) -> Option<Reading> {
    // It stands for a method that has no name here, whose time is not its caller's.
    if logged == "Interpreter" || logged.starts_with('[') {
        return Some(Reading { author: Some(Author::Standard), ..Reading::named(logged) });
    }
    let name = SERIAL.replace(logged, ".");
    let method = name.split_once('(').map(|it| it.0).filter(|method| method.contains('.'));
    let Some(method) = method else { return Some(Reading::stub(logged)) };
    // A perf map puts the result's type first.
    let start = method.rfind(' ').map_or(0, |space| space + 1);
    let (package, name) = match method.rmatch_indices('.').nth(1).filter(|(dot, _)| *dot > start) {
        Some((dot, _)) => (&name[start..dot], &name[dot + 1..]),
        None => ("", &name[start..]),
    };
    let is_among = |starts: &[&str]| starts.iter().any(|it| method[start..].starts_with(it));
    let author =
        [(STANDARD, Author::Standard), (PACKAGES, Author::Package)].into_iter().find(|it| is_among(it.0));
    Some(Reading { home: package.into(), author: author.map(|it| it.1), ..Reading::named(name) })
}
