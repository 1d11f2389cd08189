//! Which IP addresses a request may connect to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::capability::service::Provider;

/// How far a request is trusted to reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    /// The operator wrote or approved this very address.
    Anywhere,
    /// A name in the manifest. Its owner controls its DNS, so it may not lead inside.
    ListedHost,
    /// A URL from anyone.
    PublicWeb,
}

/// Where a fake-IP proxy's DNS sends every name.
const FAKE_IPS: Ipv4Net = v4([198, 18, 0, 0], 15);

const NOT_PUBLIC_V4: [Ipv4Net; 14] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    FAKE_IPS,
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([224, 0, 0, 0], 3),
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Teredo and other protocol assignments, documentation, and 6to4.
const NOT_PUBLIC_V6: [Ipv6Net; 4] = [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

/// An address that a request may not connect to.
#[derive(Debug)]
pub(super) struct Forbidden(IpAddr);

impl Reach {
    pub fn of(provider: &Provider) -> Self {
        if provider.is_vouched_for { Self::Anywhere } else { Self::ListedHost }
    }

    /// `allowed` is the operator's list of exceptions.
    pub fn check(self, address: IpAddr, allowed: &[IpNet]) -> Result<(), Forbidden> {
        let address = match address.to_canonical() {
            IpAddr::V6(v6) if NAT64.contains(&v6) => Ipv4Addr::from_bits(v6.to_bits() as u32).into(),
            address => address,
        };
        let permitted = match address {
            _ if self == Self::Anywhere || allowed.iter().any(|net| net.contains(&address)) => true,
            IpAddr::V4(v4) if FAKE_IPS.contains(&v4) => self == Self::ListedHost,
            IpAddr::V4(v4) => !NOT_PUBLIC_V4.iter().any(|net| net.contains(&v4)),
            IpAddr::V6(v6) => GLOBAL_V6.contains(&v6) && !NOT_PUBLIC_V6.iter().any(|net| net.contains(&v6)),
        };
        if permitted { Ok(()) } else { Err(Forbidden(address)) }
    }
}

impl fmt::Display for Forbidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            IpAddr::V4(address) if FAKE_IPS.contains(&address) => write!(
                f,
                "{address} is a fake-IP proxy's address; to trust that proxy, add \"{FAKE_IPS}\" to network.allow_addresses"
            ),
            address => write!(f, "{address} is not a public address; network.allow_addresses lists the exceptions"),
        }
    }
}

impl std::error::Error for Forbidden {}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reaches(reach: Reach, address: &str) -> bool {
        reach.check(address.parse().unwrap(), &[]).is_ok()
    }

    #[test]
    fn only_the_operators_own_addresses_lead_inside() {
        for address in
            ["0.0.0.0", "100.100.100.200", "::", "::1", "fd00::1", "fe80::1", "::127.0.0.1", "2002:7f00:1::", "2001::1"]
        {
            assert!(!reaches(Reach::PublicWeb, address) && !reaches(Reach::ListedHost, address), "{address}");
            assert!(reaches(Reach::Anywhere, address));
        }
        for address in ["1.1.1.1", "172.32.0.1", "198.20.0.1", "2606:4700::1", "64:ff9b::101:101"] {
            assert!(reaches(Reach::PublicWeb, address), "{address}");
        }
    }

    #[test]
    fn behind_a_fake_ip_proxy_services_and_listed_hosts_work_and_the_refusal_names_the_setting() {
        let fake = "198.18.0.7".parse().unwrap();
        assert!(Reach::Anywhere.check(fake, &[]).is_ok() && Reach::ListedHost.check(fake, &[]).is_ok());
        let refusal = Reach::PublicWeb.check(fake, &[]).unwrap_err().to_string();
        assert!(refusal.contains("add \"198.18.0.0/15\" to network.allow_addresses"), "{refusal}");
        assert!(Reach::PublicWeb.check(fake, &[FAKE_IPS.into()]).is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, ..crate::seeded() })]

        #[test]
        fn no_spelling_of_an_inside_address_is_public(a in prop::sample::select(&[10u8, 127, 169, 172, 192, 230]), b: u8, c: u8, d: u8) {
            let v4 = Ipv4Addr::new(a, b, c, d);
            let inside = v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast();
            for spelling in [v4.to_string(), format!("::ffff:{v4}"), format!("64:ff9b::{v4}")] {
                prop_assert!(!(inside && reaches(Reach::PublicWeb, &spelling)), "{spelling}");
            }
        }
    }
}
