//! Sends periods to Pyroscope's `/ingest`.
//!
//! No message may hold a credential. So none repeats a refused URL or a variable's value.

mod answer;
mod parts;
mod proxy;

use std::env::{self, VarError};
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use jitperf_code::text::printable;
use jitperf_record::{Messages, RecordOptions};
use jitperf_target::procfs;
use ureq::http::{HeaderValue, Uri};
#[cfg(feature = "tls")]
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

pub(super) use self::parts::PeriodSplitter;
use super::EncodedPeriod;
use super::outbox::{DeliveryFailure, Outlet};

const TOKEN: &str = "JITPERF_PUSH_TOKEN";
const USER: &str = "JITPERF_PUSH_USER";
const PASSWORD: &str = "JITPERF_PUSH_PASSWORD";
const TENANT: &str = "JITPERF_PUSH_TENANT";
pub(super) const VARIABLES: [&str; 4] = [TOKEN, USER, PASSWORD, TENANT];

const LONGEST_REQUEST: Duration = Duration::from_secs(15);
/// No more of an answer is read.
const LONGEST_ANSWER: u64 = 64 << 10;
/// Pyroscope refuses a profile that has started over an hour ago, and a period may have to wait for it.
pub(super) const LONGEST_PERIOD: Duration = Duration::from_mins(50);

/// Where to send periods, and under which name.
pub struct PushOptions {
    /// The server's URL, with or without `/ingest`.
    pub url: String,
    /// The name under which the server shows the periods. By default, the program's name.
    pub service: Option<String>,
    /// Each label is `KEY=VALUE`.
    pub labels: Vec<String>,
}

pub(super) struct Server {
    agent: Agent,
    url: String,
    /// `SERVICE{KEY=VALUE,…}`
    series: String,
    authorization: Option<HeaderValue>,
    tenant: Option<HeaderValue>,
    secrets: Vec<String>,
}

impl Server {
    pub(super) fn new(push: &PushOptions, options: &RecordOptions, messages: &mut Messages) -> Result<Self> {
        ensure!(
            !push.url.contains(['@', '?', '#']),
            "the URL of --push may have no user, password or query; set {TOKEN}, {USER}, {PASSWORD} instead"
        );
        let uri =
            push.url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.context("--push needs a URL that starts with http:// or https://")?;
        let authorization = authorization()?;
        let tenant = variable(TENANT)?.map(|tenant| header_value(tenant, TENANT)).transpose()?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if uri.scheme_str() == Some("http") && !is_local && authorization.is_some() {
            messages.warn("the credentials are sent unencrypted; use an https:// URL");
        }
        let series = series(push, options)?;
        ensure!(
            cfg!(feature = "tls") || uri.scheme_str() == Some("http"),
            "this jitperf was built without the feature `tls`, as by scripts/demo and scripts/test; run `cargo build --release`"
        );
        let proxy = proxy::choose(uri.scheme_str() == Some("https"), host, |name| env::var(name).ok())
            .map(|(name, url)| {
                Proxy::new(&url).ok().with_context(|| format!("{name} is not the URL of a proxy"))
            })
            .transpose()?;
        let encoded = authorization
            .as_ref()
            .and_then(|header| Some(header.to_str().ok()?.split_once(' ')?.1.to_owned()));
        let secrets = [encoded, variable(TOKEN)?, variable(PASSWORD)?].into_iter().flatten().collect();
        let config = Agent::config_builder()
            .proxy(proxy)
            .timeout_global(Some(LONGEST_REQUEST))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("jitperf/", env!("CARGO_PKG_VERSION")));
        #[cfg(feature = "tls")]
        let config = config.tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let url = format!("{}/ingest", push.url.trim_end_matches('/').trim_end_matches("/ingest"));
        Ok(Self { agent: config.build().into(), url, series, authorization, tenant, secrets })
    }
}

/// The value of a variable, without the line ending that a file of secrets may leave. An empty value counts as none.
fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => {
            let value = value.trim_end_matches(['\r', '\n']);
            Ok(if value.is_empty() { None } else { Some(value.to_owned()) })
        }
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
    }
}

fn authorization() -> Result<Option<HeaderValue>> {
    let value = match (variable(TOKEN)?, variable(USER)?, variable(PASSWORD)?) {
        (None, None, None) => return Ok(None),
        (Some(token), None, None) => format!("Bearer {token}"),
        (None, Some(user), Some(password)) => {
            format!("Basic {}", base64_simd::STANDARD.encode_to_string(format!("{user}:{password}")))
        }
        _ => bail!("set either {TOKEN}, or both {USER} and {PASSWORD}"),
    };
    // Only a token can be at fault, since the user and the password are encoded.
    Ok(Some(header_value(value, TOKEN)?))
}

fn header_value(value: String, variable: &str) -> Result<HeaderValue> {
    HeaderValue::try_from(value).ok().with_context(|| format!("{variable} has a control character"))
}

/// Pyroscope has no way to quote, so a service or a label that it would misread is refused.
fn series(push: &PushOptions, options: &RecordOptions) -> Result<String> {
    let service = match &push.service {
        Some(service) => service.clone(),
        None => program_name(options)
            .unwrap_or("unknown".into())
            .replace(|letter| !is_service_letter(letter), "_"),
    };
    ensure!(
        !service.is_empty() && service.chars().all(is_service_letter),
        "the service `{}` may have only letters, digits and any of _ - .",
        printable(&service)
    );
    for label in &push.labels {
        ensure!(
            is_valid_label(label),
            "the label `{}` is not KEY=VALUE, with letters, digits and _ in KEY, and a VALUE that is not empty and has none of {{ }} = , \"",
            printable(label)
        );
    }
    Ok(format!("{service}{{{}}}", push.labels.join(",")))
}

fn program_name(options: &RecordOptions) -> Option<String> {
    match options.attach.first() {
        Some(&pid) => Some(procfs::stat(pid)?.comm),
        None => Some(Path::new(options.command.first()?).file_name()?.to_string_lossy().into()),
    }
}

fn is_key_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn is_service_letter(letter: char) -> bool {
    is_key_letter(letter) || letter == '-' || letter == '.'
}

fn is_valid_label(label: &str) -> bool {
    let Some((key, value)) = label.split_once('=') else { return false };
    key.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && key.chars().all(is_key_letter)
        && !value.trim().is_empty()
        && !value.contains(|letter: char| letter.is_control() || "{}=,\"".contains(letter))
}

impl Outlet for Server {
    fn name(&self) -> String {
        self.url.clone()
    }

    fn deliver(&mut self, period: &EncodedPeriod, pprof: &[u8]) -> Result<(), DeliveryFailure> {
        let seconds =
            |date: SystemTime| date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let from = seconds(period.start).to_string();
        let until = seconds(period.end).to_string();
        let query = [
            ("name", &*self.series),
            ("from", &from),
            ("until", &until),
            ("format", "pprof"),
            ("spyName", "jitperf"),
        ];
        let mut request =
            self.agent.post(&self.url).query_pairs(query).content_type("application/octet-stream");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        if let Some(tenant) = &self.tenant {
            request = request.header("x-scope-orgid", tenant);
        }
        let response = request
            .send(pprof)
            .map_err(|error| DeliveryFailure::unreachable(&printable(&error.to_string())))?;
        let status = response.status();
        // The connection is used again only if the answer has been read. What can be read of a broken one must do.
        let mut body = Vec::new();
        let _ = response.into_body().into_reader().take(LONGEST_ANSWER).read_to_end(&mut body);
        if status.is_success() { Ok(()) } else { Err(answer::failure(status, &body, &self.secrets)) }
    }
}
