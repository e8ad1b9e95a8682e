//! Java's names: `PACKAGE.CLASS.METHOD(PARAMETERS)`. Any other name is one of the JVM's stubs.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::INTERPRETER;
use crate::interface::names::starts_with_any;
use crate::{Author, SourceName, WaitHint};

const STANDARD_PACKAGES: &[&str] = &["java.", "javax.", "jdk.", "sun.", "kotlin.", "scala."];
/// Nothing says which classes are the user's, so these are only the most common of the others.
const INSTALLED_PACKAGES: &[&str] = &[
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

pub(super) fn read(logged: &str) -> SourceName {
    // Such a frame stands for a method without a name. It is no stub, since its time is not its caller's.
    if logged == INTERPRETER || logged.starts_with('[') {
        return SourceName { author: Some(Author::Standard), ..SourceName::plain(logged) };
    }
    let name = SERIAL.replace(logged, ".");
    let method = match name.split_once('(') {
        Some((method, _parameters)) if method.contains('.') => method,
        _ => return SourceName::stub(logged),
    };
    // A perf map puts the result's type first.
    let start = method.rfind(' ').map_or(0, |space| space + 1);
    let (package, short_name) = match method.rmatch_indices('.').nth(1) {
        Some((dot, _)) if dot > start => (&name[start..dot], &name[dot + 1..]),
        _ => ("", &name[start..]),
    };
    SourceName { home: package.into(), author: author_of(&method[start..]), ..SourceName::plain(short_name) }
}

pub(super) fn wait_in(method: &SourceName) -> Option<WaitHint> {
    const WAITS: &[(&[&str], WaitHint)] = &[
        (&["Thread.join(", "FutureTask.get(", "CountDownLatch.await("], WaitHint::ForWorkers),
        (&["ThreadPoolExecutor.awaitTermination(", "ForkJoinPool.awaitTermination("], WaitHint::ForWorkers),
        // Tomcat has a copy of the first class.
        (&["ThreadPoolExecutor.getTask(", "ForkJoinPool.awaitWork("], WaitHint::ForWork),
        (&["LinkedBlockingQueue.take(", "ArrayBlockingQueue.take("], WaitHint::ForItem),
        (&["Object.wait", "Unsafe.park(", "Reference.waitForReferencePendingList("], WaitHint::ForSignal),
        (&["EPoll.wait(", "EPollArrayWrapper.epollWait(", "Net.accept("], WaitHint::ForSignal),
        (&["FutureTask.run(", "ForkJoinTask.doExec("], WaitHint::InJob),
    ];
    WAITS.iter().find(|(starts, _)| starts_with_any(&method.name, starts)).map(|&(_, hint)| hint)
}

fn author_of(method: &str) -> Option<Author> {
    if starts_with_any(method, STANDARD_PACKAGES) {
        Some(Author::Standard)
    } else if starts_with_any(method, INSTALLED_PACKAGES) {
        Some(Author::Package)
    } else {
        None
    }
}

#[test]
fn names_read_as_in_the_source() {
    assert_eq!(read("java.util.List$2.add(int, Object)").summary(), "List$2.add(int, Object)|java.util|0|");
    assert_eq!(read("a.Main$$Lambda$14/0x0000000800c03000.run()").summary(), "Main$$Lambda.run()|a|0|");
    assert!(read("itable stub").is_stub && !read(INTERPRETER).is_stub);
}
