//! Restricts the addresses that agents may have. Without this, anyone who can register an agent
//! could make the router fetch its own cloud credentials (server-side request forgery).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::Deserialize;
use url::{Host, Url};

use super::ip_address;

/// Metadata services outside the link-local ranges: Alibaba, Azure, Oracle, AWS (two), Google.
const METADATA_ADDRESSES: [IpAddr; 6] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
const METADATA_HOSTS: [&str; 2] = ["metadata.google.internal", "metadata.goog"];
const REFUSED: &str = "a link-local or cloud-metadata address";

fn is_refused(ip: IpAddr) -> bool {
    METADATA_ADDRESSES.contains(&ip)
        || match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => {
                let nat64 = ip.segments()[..2] == [0x64, 0xff9b];
                let inner = nat64.then(|| Ipv4Addr::from_bits(ip.to_bits() as u32));
                let inner = inner.or_else(|| ip.to_ipv4());
                ip.is_unicast_link_local() || inner.is_some_and(|ip| is_refused(ip.into()))
            }
        }
}

/// A rule that matches a host, either on one port or on all ports.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct HostRule {
    pub host: Host,
    pub port: Option<u16>,
}

impl HostRule {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Ok(host) = text.parse().map(Host::Ipv6) {
            return Some(Self { host, port: None });
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let host = Host::parse(host.trim_end_matches('.')).ok()?;
        (!text.contains('*')).then_some(Self { host, port })
    }

    /// Returns whether this rule matches the host and port of `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.host == other.host && self.port.is_none_or(|port| other.port == Some(port))
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            format!("must hold hosts such as agents.internal or 10.0.0.7:9001, got {text:?}")
        })
    }
}

/// The address rules for agents.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AddressGuard {
    /// If set, agents may use only these hosts.
    pub allowed: Option<Vec<HostRule>>,
}

impl AddressGuard {
    /// Checks an agent's URL. The error message is written to follow the word "url". Host names are
    /// checked again when they are resolved.
    pub(crate) fn check(&self, url: &Url) -> Result<(), String> {
        let host = match url.host() {
            Some(Host::Domain(name)) => Host::Domain(name.trim_end_matches('.').to_owned()),
            Some(ip) => ip.to_owned(),
            None => return Err("must have a host".into()),
        };
        let is_metadata_host = matches!(&host, Host::Domain(it) if METADATA_HOSTS.contains(&&**it));
        if is_metadata_host || ip_address(url).is_some_and(is_refused) {
            return Err(format!("must not point at {REFUSED}"));
        }
        let port = url.port_or_known_default();
        let target = HostRule { host, port };
        match &self.allowed {
            Some(rules) if !rules.iter().any(|rule| rule.covers(&target)) => {
                Err("must point at a host and port in server.allowed_agent_hosts".into())
            }
            _ => Ok(()),
        }
    }
}

/// Removes the refused addresses from a DNS result, and fails only if none is left. Names on a
/// local network often have a link-local address in addition to their real one.
pub(super) fn filter_allowed(mut addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
    addresses.retain(|address| !is_refused(address.ip()));
    if addresses.is_empty() {
        return Err(format!("its name resolves to {REFUSED}"));
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(guard: &AddressGuard, host: &str) -> bool {
        guard
            .check(&format!("http://{host}/").parse().unwrap())
            .is_ok()
    }

    #[test]
    fn metadata_addresses_are_refused_in_every_spelling() {
        for host in [
            "169.254.169.254",
            "2852039166",
            "0xA9FEA9FE",
            "0251.0376.0251.0376",
            "169.254.0.1",
            "[::ffff:169.254.169.254]",
            "[64:ff9b::a9fe:a9fe]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "100.100.100.200",
            "METADATA.google.internal.",
        ] {
            assert!(!allows(&AddressGuard::default(), host), "{host}");
        }
    }

    #[test]
    fn loopback_private_and_public_addresses_are_allowed() {
        for host in [
            "127.0.0.1",
            "[::1]",
            "localhost",
            "10.1.2.3",
            "[fd12::1]",
            "example.com",
        ] {
            assert!(allows(&AddressGuard::default(), host), "{host}");
        }
    }

    #[test]
    fn an_allow_list_narrows_by_host_and_port_and_never_widens() {
        let rules = [
            "Agents.Internal",
            "127.0.0.1:9001",
            "[::1]:80",
            "169.254.169.254",
        ];
        let guard = AddressGuard {
            allowed: rules.map(HostRule::parse).into_iter().collect(),
        };
        for host in ["agents.internal:1", "127.0.0.1:9001", "[::1]"] {
            assert!(allows(&guard, host), "{host}");
        }
        for host in [
            "127.0.0.1:9002",
            "x.agents.internal",
            "[::1]:81",
            "169.254.169.254",
        ] {
            assert!(!allows(&guard, host), "{host}");
        }
    }

    #[test]
    fn a_name_is_never_connected_to_at_a_refused_address() {
        let bad = "169.254.169.254:0".parse().unwrap();
        let good = "10.0.0.1:0".parse().unwrap();
        assert_eq!(filter_allowed(vec![bad, good]), Ok(vec![good]));
        assert!(
            filter_allowed(vec![bad])
                .unwrap_err()
                .contains("cloud-metadata")
        );
    }
}
