//! Finds a script, follows the link at its end, and reads its source map.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jitperf_runtimes::path_in_url;
use jitperf_target::Target;
use jitperf_target::contents::open_regular;
use percent_encoding::percent_decode_str;
use regex_lite::{Captures, Regex};

use super::limits::MapUsage;
use super::script_map::{ScriptFile, ScriptMap};
use super::text_of;
use crate::Report;

/// Reads the map of the script with this name. A script that cannot be read, or has no link, has no map. With a
/// `target`, the script and its map are files of that process.
pub(super) fn load(
    report: &Report,
    name: &str,
    target: Option<&Target>,
    usage: &mut MapUsage,
) -> Result<Option<ScriptMap>, String> {
    let Some((script, text)) = read_script(report, name, target) else { return Ok(None) };
    let Some(link) = link_in(&text) else { return Ok(None) };
    usage.require_room()?;

    let data_url = link.strip_prefix("data:");
    let map_path = if data_url.is_some() { script.path.clone() } else { linked_path(&script.path, link) };
    let with_path = |cause: String| format!("{}: {cause}", map_path.display());
    let json = match data_url {
        Some(data) => inline_text(data)?,
        None => match open(&map_path, target).and_then(|file| text_of(&file)) {
            Ok(json) => json,
            // Many packages are shipped without their maps, which their user can do nothing about.
            Err(error) if error.kind() == ErrorKind::NotFound && name.contains("/node_modules/") => {
                return Ok(None);
            }
            Err(error) => return Err(with_path(error.to_string())),
        },
    };
    let json = &*as_strict_json(&json);
    usage.admit(json, map_path.as_os_str().len()).map_err(with_path)?;
    ScriptMap::decode(script, json, &map_path).map(Some).map_err(with_path)
}

fn open(path: &Path, target: Option<&Target>) -> io::Result<File> {
    match target {
        Some(target) => target.open(path),
        None => open_regular(path),
    }
}

/// Returns the script with its text.
fn read_script(report: &Report, name: &str, target: Option<&Target>) -> Option<(ScriptFile, String)> {
    let path = if target.is_some() { PathBuf::from(&*path_in_url(name)) } else { super::find(report, name)? };
    let file = open(&path, target).ok()?;
    let text = text_of(&file).ok()?;
    let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
    Some((ScriptFile { path, modified }, text))
}

/// Browsers accept two things that the decoder does not: a first line that keeps the file from being run, and half of a
/// surrogate pair.
fn as_strict_json(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    let json = match text.strip_prefix(")]}") {
        Some(guarded) => guarded.split_once('\n').map_or("", |(_, rest)| rest),
        None => text,
    };
    // The search takes long, and few maps need it.
    if !json.contains("\\ud") && !json.contains("\\uD") {
        return json.into();
    }
    ESCAPE.replace_all(
        json,
        |found: &Captures<'_>| {
            if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() }
        },
    )
}

/// The link to a map is on a script's last line, or in the comments just above that line.
fn link_in(script: &str) -> Option<&str> {
    let lines_from_end = script.lines().rev().map(str::trim).filter(|line| !line.is_empty());
    for (index, line) in lines_from_end.enumerate() {
        if index > 0 && !line.starts_with("//") && !line.starts_with("/*") {
            break;
        }
        let Some((before, link)) = line.rsplit_once("sourceMappingURL=") else { continue };
        if ["//#", "//@", "/*#", "/*@"].iter().any(|opening| before.trim_end().ends_with(opening)) {
            let link = link.trim_end_matches("*/").trim();
            let is_inside_code = link.contains(['"', '\'', '`', ' ']);
            return (!is_inside_code).then_some(link);
        }
    }
    None
}

/// A link is a URL, which may be relative to the script's folder.
fn linked_path(script: &Path, link: &str) -> PathBuf {
    let without_query = link.split(['?', '#']).next().unwrap_or(link);
    let path = percent_decode_str(without_query.trim_start_matches("file://")).decode_utf8_lossy();
    script.with_file_name("").join(&*path)
}

/// The text of a `data:` URL.
fn inline_text(data: &str) -> Result<String, String> {
    let (media_type, content) = data.split_once(',').ok_or("its data: URL has no comma")?;
    let bytes = if media_type.to_ascii_lowercase().ends_with(";base64") {
        base64_simd::forgiving_decode_to_vec(content.as_bytes()).map_err(|_| "it is not valid base64")?
    } else {
        percent_decode_str(content).collect()
    };
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}
