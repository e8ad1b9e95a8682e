//! Undoes the ways in which runtimes decorate the names of functions.

/// The name in the source of a frame's function, whichever runtime has logged it.
pub fn function_of(frame: &str) -> &str {
    // `py::NAME:FILE`
    if let Some(python) = frame.strip_prefix("py::") {
        return before(python, ':');
    }
    // V8 and Dart put a mark for the tier before the name.
    let name = javascript(frame).unwrap_or(frame).trim_start_matches(['*', '~', '^', '+', '\'']);
    java(name).or_else(|| dart(name)).or_else(|| wasmtime(name)).or_else(|| numba(name)).unwrap_or(name)
}

fn before(text: &str, end: char) -> &str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

/// `JS:NAME FILE:LINE`
fn javascript(frame: &str) -> Option<&str> {
    const KINDS: [&str; 5] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Builtin:"];
    let rest = KINDS.iter().find_map(|kind| frame.strip_prefix(kind))?;
    Some(before(rest, ' '))
}

/// `CLASS.NAME(PARAMETERS)`
fn java(name: &str) -> Option<&str> {
    let (qualified, _parameters) = name.strip_suffix(')')?.split_once('(')?;
    let (_class, method) = qualified.rsplit_once('.')?;
    Some(method)
}

/// `LIBRARY::_NAME@KEY`
fn dart(name: &str) -> Option<&str> {
    if name.contains("__main__::") {
        return None;
    }
    let (_library, function) = name.rsplit_once("::_")?;
    Some(before(function, '@'))
}

/// `wasm[0]::function[1]::NAME`
fn wasmtime(name: &str) -> Option<&str> {
    name.rsplit_once("]::").map(|(_, function)| function)
}

/// `__main__::NAME[TAGS]`
fn numba(name: &str) -> Option<&str> {
    name.strip_prefix("__main__::").map(|function| before(function, '['))
}
