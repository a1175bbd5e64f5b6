//! An issuer's public keys (RFC 7517), and the signatures that they vouch for.

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use serde::Deserialize;
use serde_json::Value;

use super::jwt::Jwt;

/// A token without a key id is tried against every key.
const MAX_KEYS: usize = 1000;

pub struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// Decided by the key and never by the token, which could otherwise use a public key as an HMAC secret.
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    /// Leaves out the keys that are not for signatures, or are of a kind that is not supported.
    pub fn parse(text: &str) -> Result<KeySet, String> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let Document { keys } = serde_json::from_str(text)
            .map_err(|_| "it is not a JSON Web Key Set, which has a list of \"keys\"")?;
        if keys.len() > MAX_KEYS {
            return Err(format!("it has more than {MAX_KEYS} keys"));
        }
        Ok(KeySet(keys.iter().filter_map(Key::parse).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a newer set could change the verdict on a token that this one refuses.
    pub(super) fn lacks_key_of(&self, token: &Jwt) -> bool {
        token.header.kid.is_none() || self.candidates(token).next().is_none()
    }

    fn candidates(&self, token: &Jwt) -> impl Iterator<Item = &Key> {
        self.0.iter().filter(|key| token.header.kid.is_none() || key.id == token.header.kid)
    }

    pub(super) fn verify(&self, token: &Jwt, algorithm: Algorithm) -> Result<(), &'static str> {
        let has_signed = |key: &Key| {
            key.algorithms.contains(&algorithm)
                && jsonwebtoken::crypto::verify(token.signature, token.signed.as_bytes(), &key.key, algorithm)
                    .unwrap_or(false)
        };
        match self.candidates(token).next() {
            None => Err("the token's key is not in the key set"),
            Some(_) if self.candidates(token).any(has_signed) => Ok(()),
            Some(_) => Err("the token's signature is wrong"),
        }
    }
}

impl Key {
    fn parse(json: &Value) -> Option<Key> {
        use Algorithm::*;
        let jwk = Jwk::deserialize(json).ok()?;
        let may_verify = |operations: &Vec<Value>| operations.iter().any(|operation| operation == "verify");
        if json["use"].as_str().is_some_and(|purpose| purpose != "sig")
            || !json["key_ops"].as_array().is_none_or(may_verify)
        {
            return None;
        }
        let mut algorithms = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => vec![RS256, RS384, RS512, PS256, PS384, PS512],
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => vec![ES256],
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => vec![ES384],
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => vec![EdDSA],
            _ => return None,
        };
        if let Some(only) = json["alg"].as_str() {
            algorithms = vec![only.parse().ok().filter(|only| algorithms.contains(only))?];
        }
        let mut key = DecodingKey::from_jwk(&jwk).ok()?;
        // Some issuers write the modulus as Java does, with a zero byte for the sign.
        if let DecodingKeyKind::RsaModulusExponent { n, e } = key.kind()
            && let [0, modulus @ ..] = &n[..]
        {
            key = DecodingKey::from_rsa_raw_components(modulus, e);
        }
        Some(Key { id: jwk.common.key_id, algorithms, key })
    }
}
