//! The names in a certificate, read as Java reads them.

use std::net::IpAddr;

use rustls::pki_types::ServerName;
use x509_parser::asn1_rs::{Any, Tag};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, GeneralName, X509Certificate, X509Name};

use crate::{TlsError, der};

const KEYWORDS: &[(&str, &str)] = &[
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(crate) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, TlsError> {
    match X509Certificate::from_der(der) {
        Ok((_, certificate)) => Ok(certificate),
        Err(cause) => Err(TlsError::refusal(format!("a certificate is malformed ({cause}); issue it anew"))),
    }
}

/// RFC 2253, exactly as `X500Principal.getName()` writes it, because ACLs hold this text.
pub(crate) fn spell(name: &X509Name<'_>) -> String {
    let mut parts: Vec<_> =
        name.iter().map(|part| Vec::from_iter(part.iter().map(attribute)).join("+")).collect();
    parts.reverse();
    parts.join(",")
}

/// The same for a name in DER. None if it is malformed.
pub fn spell_name(der: &[u8]) -> Option<String> {
    X509Name::from_der(der).ok().map(|(_, name)| spell(&name))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> String {
    let (oid, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    if let (Some(keyword), Some(text)) = (keyword, text_of(value)) {
        return format!("{keyword}={}", escape(&text));
    }
    let tag = (value.class() as u8) << 6 | u8::from(value.header.constructed()) << 5 | value.tag().0 as u8;
    let hex: String = der::value(tag, &[value.data]).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}=#{hex}", keyword.unwrap_or(&oid))
}

fn text_of(value: &Any<'_>) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(value.data.to_vec()).ok()
        }
        Tag::T61String => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, []) = value.data.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).collect::<Result<_, _>>().ok()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    let blank = [' ', '\r'];
    let inside = text.len() - text.trim_start_matches(blank).len()..text.trim_end_matches(blank).len();
    let escaped = |(position, next): (usize, char)| match next {
        '\0' => r"\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(next) || !inside.contains(&position) => format!(r"\{next}"),
        _ => next.to_string(),
    };
    text.char_indices().map(escaped).collect()
}

/// The subject alternative names.
#[derive(Default)]
pub(crate) struct Hosts {
    names: Vec<String>,
    addresses: Vec<IpAddr>,
}

impl Hosts {
    pub(crate) fn of(certificate: &X509Certificate<'_>) -> Hosts {
        let mut hosts = Hosts::default();
        let extension = certificate.subject_alternative_name().ok().flatten();
        for name in extension.iter().flat_map(|extension| &extension.value.general_names) {
            match *name {
                GeneralName::DNSName(name) => hosts.names.push(name.to_ascii_lowercase()),
                GeneralName::IPAddress(bytes) => {
                    hosts.addresses.extend(<[u8; 4]>::try_from(bytes).map(IpAddr::from));
                    hosts.addresses.extend(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                }
                _ => {}
            }
        }
        hosts
    }

    /// Without any DNS name, Java takes the most specific common name for one.
    pub(crate) fn or_common_name(mut self, certificate: &X509Certificate<'_>) -> Hosts {
        if self.names.is_empty() {
            let common_name = certificate.subject().iter_common_name().last();
            self.names
                .extend(common_name.and_then(|name| Some(text_of(name.attr_value())?.to_ascii_lowercase())));
        }
        self
    }

    pub(crate) fn include(&self, host: &ServerName<'_>) -> bool {
        if let ServerName::IpAddress(address) = host {
            return self.addresses.contains(&(*address).into());
        }
        let host = host.to_str().trim_end_matches('.').to_ascii_lowercase();
        let domain = host.split_once('.').map(|(_, domain)| domain);
        self.names
            .iter()
            .any(|name| name.strip_prefix("*.").map_or(*name == host, |rest| Some(rest) == domain))
    }

    /// As openssl and keytool take them.
    pub(crate) fn list(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| format!("DNS:{name}"));
        names.chain(self.addresses.iter().map(|address| format!("IP:{address}"))).collect()
    }
}
