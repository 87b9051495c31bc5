//! Which proxy the environment asks for.
//!
//! `NO_PROXY` is parsed here because hyper-util's `*` does not match IP addresses, which machines have.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::{Protocol, Proxy};

/// The value of an environment variable.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Proxy {
    /// The proxy for an SSH port: `KEDGER_SSH_PROXY`, else `ALL_PROXY`, else `HTTPS_PROXY`.
    ///
    /// There is none if that one is `direct`, for loopback, or for what `NO_PROXY` lists.
    pub fn for_ssh(address: SocketAddr, env: Lookup) -> io::Result<Option<Self>> {
        let variables = ["KEDGER_SSH_PROXY", "ALL_PROXY", "HTTPS_PROXY"];
        choose(&variables, &address.ip().to_string(), address.port(), env)
    }

    /// The proxy for an HTTPS server: `HTTPS_PROXY`, else `ALL_PROXY`, with the same exceptions.
    pub fn for_https(host: &str, port: u16, env: Lookup) -> io::Result<Option<Self>> {
        match choose(&["HTTPS_PROXY", "ALL_PROXY"], host, port, env)? {
            Some(proxy) if proxy.protocol == Protocol::Ssh => Err(proxy.error(
                ErrorKind::InvalidInput,
                "serves only SSH; name it in KEDGER_SSH_PROXY instead",
            )),
            proxy => Ok(proxy),
        }
    }
}

fn choose(variables: &[&str], host: &str, port: u16, env: Lookup) -> io::Result<Option<Proxy>> {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    let (_, listed) = first_set(&["NO_PROXY"], env).unwrap_or_default();
    let listed = listed.to_ascii_lowercase();
    let mut exempt = listed
        .split([',', ' '])
        .chain(["localhost", "127.0.0.0/8", "::1"]);
    if exempt.any(|entry| covers(entry, &host, port)) {
        return Ok(None);
    }
    first_set(variables, env)
        .filter(|(_, value)| !value.eq_ignore_ascii_case("direct"))
        .map(|(variable, value)| Proxy::parse(&variable, &value))
        .transpose()
}

/// The name and value of the first that is not empty, in upper or else in lower case.
fn first_set(variables: &[&str], env: Lookup) -> Option<(String, String)> {
    let spellings = |name: &&str| [(*name).to_owned(), name.to_ascii_lowercase()];
    variables.iter().flat_map(spellings).find_map(|name| {
        let value = env(&name)?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

/// Whether an entry is `*`, a range that holds the host, the host itself, or a domain above it.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let entry = match entry.parse::<IpAddr>() {
        Ok(_) => entry,
        Err(_) => entry.strip_suffix(&format!(":{port}")).unwrap_or(entry),
    };
    let entry = entry.trim_matches(['[', ']']);
    if entry == "*" {
        return true;
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        let range = entry
            .parse()
            .ok()
            .or(entry.parse::<IpAddr>().ok().map(IpNet::from));
        return range.is_some_and(|range: IpNet| range.contains(&address.to_canonical()));
    }
    let domain = entry.trim_start_matches(['*', '.']);
    !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| Some(pairs.iter().find(|pair| pair.0 == name)?.1.to_owned())
    }

    fn for_ssh(pairs: &[(&str, &str)]) -> io::Result<Option<Proxy>> {
        Proxy::for_ssh(([192, 0, 2, 1], 22).into(), &env(pairs))
    }

    #[test]
    fn the_most_specific_variable_wins() {
        let all = [
            ("KEDGER_SSH_PROXY", "direct"),
            ("KEDGER_SSH_PROXY", "ssh://me@jump"),
            ("ALL_PROXY", ""),
            ("all_proxy", "socks5h://socks"),
            ("HTTPS_PROXY", "upper:3128"),
            ("https_proxy", "http://lower/"),
        ];
        let host = |from| for_ssh(&all[from..]).unwrap().map(|proxy| proxy.host);
        let hosts: Vec<_> = (0..=6).map(|from| host(from).unwrap_or_default()).collect();
        assert_eq!(hosts, ["", "jump", "socks", "socks", "upper", "lower", ""]);
        let for_https = Proxy::for_https("api.test", 443, &env(&all)).unwrap();
        assert_eq!(for_https.unwrap().host, "upper");
    }

    #[test]
    fn loopback_and_what_no_proxy_lists_go_direct() {
        for (list, host, direct) in [
            ("", "127.9.0.1", true),
            ("", "[::1]", true),
            ("", "LocalHost", true),
            ("", "localhost.test", false),
            (",", "a.test", false),
            ("*", "192.0.2.1", true),
            ("a.test, 192.0.2.0/24", "192.0.2.1", true),
            ("192.0.2.0/25,2.200", "192.0.2.200", false),
            ("192.0.2.1:443", "192.0.2.1", true),
            ("192.0.2.1:22", "192.0.2.1", false),
            ("2001:db8::443", "[2001:db8::443]", true),
            ("[2001:db8::1]:443", "[2001:db8::1]", true),
            (".A.test", "api.a.test", true),
            ("a.test", "beta.test", false),
        ] {
            let pairs = [("HTTPS_PROXY", "proxy"), ("no_proxy", list)];
            let proxy = Proxy::for_https(host, 443, &env(&pairs)).unwrap();
            assert_eq!(proxy.is_none(), direct, "{host} in {list}");
        }
    }

    #[test]
    fn a_wrong_setting_is_named_but_not_repeated() {
        for value in [
            "ftp://me:hunter2@host",
            "me:hunter2://host",
            "http://me:hunter2@",
            "http://hunter2:12/34@host",
            "http://me:hunter2@host:port",
            "ssh://me:hunter2@host",
            "socks5://",
        ] {
            let error = for_ssh(&[("ALL_PROXY", value)]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().starts_with("ALL_PROXY "), "{error}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error}");
        }
        let jump = [("ALL_PROXY", "ssh://jump")];
        assert!(Proxy::for_https("a.test", 443, &env(&jump)).is_err());
    }
}
