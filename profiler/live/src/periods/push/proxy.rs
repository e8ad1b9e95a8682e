//! Chooses a proxy by the variables that curl reads. ureq's own choice ignores the URL's scheme, subdomains and ranges.

use std::net::IpAddr;

use ipnet::IpNet;

/// The name and the value of the variable that has the proxy for a host. `host` is without brackets.
pub(super) fn choose(
    is_https: bool,
    host: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<(&'static str, String)> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, variable(name).filter(|value| !value.is_empty())?)))
    };
    if first_set(&["no_proxy", "NO_PROXY"]).is_some_and(|(_, list)| is_exempt(host, &list)) {
        return None;
    }
    // There is no `HTTP_PROXY`, since a web server sets that from a request's header.
    let of_scheme: &[&str] = if is_https { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    first_set(of_scheme).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]))
}

fn is_exempt(host: &str, list: &str) -> bool {
    if list.trim() == "*" {
        return true;
    }
    let mut entries = list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
    if let Ok(address) = host.parse::<IpAddr>() {
        return entries.any(|entry| {
            entry.parse() == Ok(address) || entry.parse().is_ok_and(|range: IpNet| range.contains(&address))
        });
    }
    let with_one_dot = |name: &str| format!(".{}", name.trim_matches('.').to_ascii_lowercase());
    entries.any(|entry| with_one_dot(host).ends_with(&with_one_dot(entry)))
}

#[test]
fn the_scheme_and_the_exemptions_decide() {
    let chosen = |is_https, host, variables: &[(&str, &str)]| {
        let variable = |name: &str| Some(variables.iter().find(|(other, _)| *other == name)?.1.to_owned());
        choose(is_https, host, variable).map(|(name, _)| name)
    };
    let both = [("HTTPS_PROXY", "a"), ("HTTP_PROXY", "b"), ("ALL_PROXY", "c")];
    assert_eq!(chosen(true, "x.example", &both), Some("HTTPS_PROXY"));
    assert_eq!(chosen(false, "x.example", &both), Some("ALL_PROXY"));
    assert_eq!(chosen(false, "x.example", &both[..2]), None);

    let exempting = [("http_proxy", "a"), ("NO_PROXY", ".Corp.example, 192.0.2.0/24,::1 localhost")];
    for host in ["corp.example", "a.b.corp.example.", "192.0.2.7", "::1", "localhost"] {
        assert_eq!(chosen(false, host, &exempting), None, "{host}");
    }
    for host in ["notcorp.example", "198.51.100.7"] {
        assert_eq!(chosen(false, host, &exempting), Some("http_proxy"), "{host}");
    }
}
