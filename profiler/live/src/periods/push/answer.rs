//! Reads what the server says of a request that it has not taken.

use jitperf_code::text::printable;
use serde_json::Value;
use ureq::http::StatusCode;

use crate::periods::outbox::{DeliveryFailure, FailureKind};

/// These statuses reject the period itself. Any other fault may be mended while the period waits.
const BAD_PERIOD: [u16; 4] = [400, 413, 415, 422];
/// Pyroscope answers 422 to everything that goes wrong behind its front. These codes in the body say that the fault is its own.
const OUTAGES: &[&str] =
    &["aborted", "canceled", "deadline_exceeded", "internal", "resource_exhausted", "unavailable", "unknown"];
const MOST_SHOWN_CHARACTERS: usize = 300;

/// A careless server repeats the headers that it was sent, so the `secrets` are taken out of its words.
pub(super) fn failure(status: StatusCode, body: &[u8], secrets: &[String]) -> DeliveryFailure {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut words =
        json["message"].as_str().map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned);
    for secret in secrets {
        words = words.replace(secret, "…");
    }
    let words: String = words.trim().chars().take(MOST_SHOWN_CHARACTERS).collect();
    let is_outage = json["code"].as_str().is_some_and(|code| OUTAGES.contains(&code));
    let is_final = BAD_PERIOD.contains(&status.as_u16()) && !is_outage;
    DeliveryFailure {
        kind: if is_final { FailureKind::Permanent } else { FailureKind::Refused },
        cause: format!("the server answers {status}"),
        words: printable(&words).into_owned(),
    }
}
