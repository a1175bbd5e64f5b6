//! A JSON Web Token taken apart, and not yet trusted.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(super) const MAX_TOKEN_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub(super) struct Header {
    pub alg: String,
    pub kid: Option<String>,
    /// Names extensions that a reader must understand.
    pub crit: Option<Value>,
}

pub(super) struct Jwt<'a> {
    pub header: Header,
    pub claims: Map<String, Value>,
    pub signed: &'a str,
    pub signature: &'a str,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Jwt<'a>> {
        if token.len() > MAX_TOKEN_BYTES {
            return None;
        }
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        Some(Jwt { header: decode(header)?, claims: decode(claims)?, signed, signature })
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.claims.get(claim)?.as_str()
    }

    /// A claim in seconds since 1970, which may have a fraction.
    pub fn time_ms(&self, claim: &str) -> Option<i64> {
        Some((self.claims.get(claim)?.as_f64()? * 1000.0).round() as i64)
    }

    /// A claim that is one string or a list of them.
    pub fn texts(&self, claim: &str) -> Vec<&str> {
        match self.claims.get(claim) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }
}

fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

/// A token for development, which anyone can make.
pub(super) fn unsecured(claims: Map<String, Value>) -> String {
    let encode = |json: &str| BASE64_URL_SAFE_NO_PAD.encode(json);
    format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(&Value::Object(claims).to_string()))
}
