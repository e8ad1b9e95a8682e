//! Sends periods to Pyroscope's `/ingest`.
//!
//! No message may hold a credential. So none repeats a refused URL, a variable's value or a server's answer.

use std::env::{self, VarError};
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use jitperf_code::text::printable;
use jitperf_record::{Messages, RecordOptions};
use jitperf_target::procfs;
use ureq::Agent;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::Period;
use super::outbox::{Failure, Outlet};

pub(super) const VARIABLES: [&str; 4] =
    ["JITPERF_PUSH_TOKEN", "JITPERF_PUSH_USER", "JITPERF_PUSH_PASSWORD", "JITPERF_PUSH_TENANT"];
const LONGEST_REQUEST: Duration = Duration::from_secs(15);
/// Statuses that speak of the period itself. Any other fault may be mended while it waits.
const BAD_PERIOD: [u16; 4] = [400, 413, 415, 422];

/// Where to send periods, and under which name.
pub struct Push {
    /// The server's, with or without `/ingest`.
    pub url: String,
    /// By default, the program's name.
    pub service: Option<String>,
    /// Each is `KEY=VALUE`.
    pub labels: Vec<String>,
}

pub(super) struct Server {
    agent: Agent,
    url: String,
    /// `SERVICE{KEY=VALUE,…}`
    series: String,
    headers: Vec<(&'static str, HeaderValue)>,
}

impl Server {
    pub(super) fn new(push: &Push, options: &RecordOptions, messages: &mut Messages) -> Result<Self> {
        ensure!(
            !push.url.contains(['@', '?', '#']),
            "the URL of --push may have no user, password or query; set {} instead",
            VARIABLES[..3].join(", ")
        );
        let uri =
            push.url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.context("--push needs a URL that starts with http:// or https://")?;
        let (host, headers) = (uri.host().unwrap_or_default().trim_matches(['[', ']']), headers()?);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        if uri.scheme_str() == Some("http")
            && !is_local
            && headers.iter().any(|header| header.0 == "authorization")
        {
            messages.warn("the credentials are sent unencrypted; use an https:// URL");
        }
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(LONGEST_REQUEST))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("jitperf/", env!("CARGO_PKG_VERSION")));
        let url = format!("{}/ingest", push.url.trim_end_matches('/').trim_end_matches("/ingest"));
        Ok(Self { agent: config.build().into(), url, series: series(push, options)?, headers })
    }
}

fn headers() -> Result<Vec<(&'static str, HeaderValue)>> {
    let [token, user, password, tenant] = VARIABLES.map(|name| match env::var(name) {
        Ok(value) => {
            Ok(Some(value.trim_end_matches(['\r', '\n']).to_owned()).filter(|value| !value.is_empty()))
        }
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
    });
    let authorization = match (token?, user?, password?) {
        (None, None, None) => None,
        (Some(token), None, None) => Some(format!("Bearer {token}")),
        (None, Some(user), Some(password)) => {
            Some(format!("Basic {}", base64_simd::STANDARD.encode_to_string(format!("{user}:{password}"))))
        }
        _ => bail!("set either {}, or both {} and {}", VARIABLES[0], VARIABLES[1], VARIABLES[2]),
    };
    let headers = [("authorization", authorization, VARIABLES[0]), ("x-scope-orgid", tenant?, VARIABLES[3])];
    let headers = headers.into_iter().filter_map(|(name, value, variable)| {
        let value =
            HeaderValue::try_from(value?).ok().with_context(|| format!("{variable} has a control character"));
        Some(value.map(|value| (name, value)))
    });
    headers.collect()
}

/// Pyroscope has no way to quote, so what it would misread is refused.
fn series(push: &Push, options: &RecordOptions) -> Result<String> {
    let is_in_key = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let is_in_name = |letter: char| is_in_key(letter) || letter == '-' || letter == '.';
    let program = match options.attach.first() {
        Some(&pid) => procfs::stat(pid).map(|stat| stat.comm),
        None => {
            options.command.first().and_then(|it| Some(Path::new(it).file_name()?.to_string_lossy().into()))
        }
    };
    let service = push
        .service
        .clone()
        .unwrap_or_else(|| program.unwrap_or("unknown".into()).replace(|it| !is_in_name(it), "_"));
    ensure!(
        !service.is_empty() && service.chars().all(is_in_name),
        "the service `{}` may have only letters, digits and any of _ - .",
        printable(&service)
    );
    for label in &push.labels {
        let is_valid = label.split_once('=').is_some_and(|(key, value)| {
            let is_key = key.starts_with(|it: char| it.is_ascii_alphabetic()) && key.chars().all(is_in_key);
            is_key
                && !value.trim().is_empty()
                && !value.contains(|it: char| it.is_control() || "{}=,\"".contains(it))
        });
        ensure!(
            is_valid,
            "the label `{}` is not KEY=VALUE, with letters, digits and _ in KEY, and a VALUE that is not empty and has none of {{ }} = , \"",
            printable(label)
        );
    }
    Ok(format!("{service}{{{}}}", push.labels.join(",")))
}

impl Outlet for Server {
    fn name(&self) -> String {
        self.url.clone()
    }

    fn deliver(&mut self, period: &Period) -> Result<(), Failure> {
        if period.is_empty {
            return Ok(());
        }
        let [from, until] = [period.start, period.end]
            .map(|it| it.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs().to_string());
        let query = [
            ("name", &*self.series),
            ("from", &from),
            ("until", &until),
            ("format", "pprof"),
            ("spyName", "jitperf"),
        ];
        let request = self.agent.post(&self.url).query_pairs(query).content_type("application/octet-stream");
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let status = request
            .send(&period.pprof[..])
            .map_err(|error| Failure::Passing(printable(&error.to_string()).into()))?
            .status();
        match format!("the server answers {status}") {
            _ if status.is_success() => Ok(()),
            cause if BAD_PERIOD.contains(&status.as_u16()) => Err(Failure::Lasting(cause)),
            cause => Err(Failure::Passing(cause)),
        }
    }
}
