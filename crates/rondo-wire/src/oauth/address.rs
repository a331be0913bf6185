//! Which URLs and addresses a peer may send us to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// How close an address is. A server may lead its client to its own zone or a more public one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    /// The internet.
    Public,
    /// A private network.
    Private,
    /// This machine.
    Loopback,
}

impl Zone {
    /// The zone of an address. Link-local ones, where clouds keep their credentials, have none;
    /// nor do multicast, reserved and unspecified ones.
    pub fn of(address: IpAddr) -> Option<Self> {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Option<Self> {
        match address.octets() {
            [127, ..] => Some(Self::Loopback),
            [0 | 224.., ..] | [169, 254, ..] => None,
            [100, 64..128, ..] | [198, 18 | 19, ..] | [192, 0, 0, _] => Some(Self::Private),
            _ => Some(if address.is_private() { Self::Private } else { Self::Public }),
        }
    }

    fn of_v6(address: Ipv6Addr) -> Option<Self> {
        match address.segments() {
            _ if address.is_loopback() => Some(Self::Loopback),
            // NAT64 and 6to4 reach the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                Self::of_v4((u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2000..0x4000, ..] => Some(Self::Public),
            [0xfc00..0xfe00, ..] | [0x64, 0xff9b, 1, ..] => Some(Self::Private),
            _ => None,
        }
    }

    /// The zone that a URL names. A name other than `localhost` is public until it is resolved.
    pub fn of_url(url: &Url) -> Option<Self> {
        match url.host()? {
            Host::Domain("localhost") => Some(Self::Loopback),
            Host::Domain(_) => Some(Self::Public),
            Host::Ipv4(address) => Self::of(address.into()),
            Host::Ipv6(address) => Self::of(address.into()),
        }
    }

    /// Whether a server of this zone may lead to an address.
    pub fn admits(self, address: IpAddr) -> bool {
        Self::of(address).is_some_and(|zone| zone <= self)
    }

    /// Reads a URL that a server of this zone named, or says why it must not be used. Whoever
    /// connects to it still has to check the addresses of its name with [`admits`](Self::admits).
    pub fn check(self, named: &str) -> Result<Url, String> {
        let url = Url::parse(named).map_err(|error| format!("it is not a URL: {error}"))?;
        let (zone, host) = (Self::of_url(&url), url.host_str().unwrap_or_default());
        if url.scheme() != "https" && (url.scheme(), zone) != ("http", Some(Self::Loopback)) {
            return Err("it must start with https://, or with http:// on loopback".into());
        }
        if !url.username().is_empty() || url.password().is_some() || url.fragment().is_some() {
            return Err("it must have no user name and no fragment".into());
        }
        match zone {
            Some(zone) if zone <= self => Ok(url),
            Some(_) => Err(format!("{host} is a more private address than the server's own")),
            None => Err(format!("{host} is a link-local or reserved address")),
        }
    }
}
