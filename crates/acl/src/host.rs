//! Which addresses an ACL's host stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::entry::WILDCARD;

/// Leads the key of a host that no caller can have, such as a name.
const NO_FAMILY: u8 = 0;

/// A family and then a byte for each bit, so that a network's key is a prefix of its members' keys.
pub struct HostKey {
    bytes: [u8; 129],
    length: usize,
}

impl HostKey {
    pub fn of_address(address: IpAddr) -> HostKey {
        let (family, bits, width) = match address.to_canonical() {
            IpAddr::V4(address) => (4, u128::from(address.to_bits()), 32),
            IpAddr::V6(address) => (6, address.to_bits(), 128),
        };
        let mut bytes = [family; 129];
        for (byte, shift) in bytes[1..].iter_mut().zip((0..width).rev()) {
            *byte = (bits >> shift) as u8 & 1;
        }
        HostKey { bytes, length: 1 + width }
    }

    pub fn of_pattern(host: &str) -> HostKey {
        let nobody = |length| HostKey { bytes: [NO_FAMILY; 129], length };
        if host == WILDCARD {
            return nobody(0);
        }
        // Kafka compares text, so an address counts only as Java writes it.
        let address = host.parse().ok().filter(|&address| as_java_writes(address) == host);
        address.map(HostKey::of_address).or_else(|| HostKey::of_network(host)).unwrap_or_else(|| nobody(1))
    }

    /// From CIDR notation.
    pub fn of_network(text: &str) -> Option<HostKey> {
        let (address, bits) = text.split_once('/')?;
        let address = if address.contains(':') {
            IpAddr::V6(address.parse().ok().filter(|address: &Ipv6Addr| address.to_ipv4_mapped().is_none())?)
        } else {
            // Unlike Rust, Kafka allows leading zeros here.
            let octets: Option<Vec<u8>> = address.split('.').map(small_number).collect();
            IpAddr::V4(Ipv4Addr::from(<[u8; 4]>::try_from(octets?).ok()?))
        };
        let (whole, length) = (HostKey::of_address(address), 1 + usize::from(small_number(bits)?));
        (length <= whole.length).then_some(HostKey { length, ..whole })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

fn small_number(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|_| digits.len() <= 3 && !digits.starts_with('+'))
}

/// Java never shortens IPv6 with `::`, and sees a mapped address as IPv4.
fn as_java_writes(address: IpAddr) -> String {
    match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|segment| format!("{segment:x}")).join(":"),
    }
}
