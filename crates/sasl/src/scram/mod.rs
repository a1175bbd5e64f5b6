//! SCRAM-SHA-256 and SCRAM-SHA-512 (RFC 5802, RFC 7677).

pub(crate) mod client;
mod decoy;
mod initial_users;
mod node_users;
pub(crate) mod passwords;
pub(crate) mod server;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use kasen_env::Env;
use kasen_wire::access::{ScramCredential, ScramMechanism};

pub use initial_users::parse_users;
pub use node_users::NodeUsers;

use crate::SetupError;
use crate::jaas::Jaas;

/// What a stored credential may have. The least is the default.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

/// Where a server finds its users.
pub trait ScramUsers: Send + Sync {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential>;
    /// The first `limit` credentials in the order of their users' names, for decoys to resemble.
    fn sample(&self, mechanism: ScramMechanism, limit: usize) -> Vec<ScramCredential>;
    /// A secret that is the same on every node and after a restart, as real salts are.
    fn decoy_key(&self) -> [u8; 16];

    /// Whether a login that began with `credential` may still succeed.
    fn is_current(&self, user: &str, mechanism: ScramMechanism, credential: &ScramCredential) -> bool {
        self.credential(user, mechanism).as_ref() == Some(credential)
    }

    /// Whether the `user_NAME` options of this mechanism's JAAS line are among them.
    fn has_jaas_users(&self, _mechanism: ScramMechanism) -> bool {
        false
    }
}

fn algorithms(mechanism: ScramMechanism) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match mechanism {
        ScramMechanism::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        ScramMechanism::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        other => unreachable!("{other} has no hash"),
    }
}

/// The bytes in a salted password, a key or a proof.
pub fn key_length(mechanism: ScramMechanism) -> usize {
    algorithms(mechanism).0.digest_algorithm().output_len()
}

/// Takes milliseconds, by design.
pub fn salt_password(mechanism: ScramMechanism, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let mut salted = vec![0; key_length(mechanism)];
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    pbkdf2::derive(algorithms(mechanism).1, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

pub fn credential(
    mechanism: ScramMechanism,
    salt: &[u8],
    iterations: u32,
    salted_password: &[u8],
) -> ScramCredential {
    ScramCredential {
        salt: salt.to_vec(),
        iterations,
        stored_key: hash(mechanism, &client_key(mechanism, salted_password)),
        server_key: sign(mechanism, salted_password, b"Server Key"),
    }
}

/// In the form that Kafka's tools make, so that a salt does not tell which tool made its user.
pub fn new_salt(env: &Env) -> Vec<u8> {
    base36(env.random.bytes()).into_bytes()
}

fn new_nonce(env: &Env) -> String {
    base36(env.random.bytes())
}

/// The low 130 bits of `number`.
fn base36(mut number: [u8; 17]) -> String {
    number[0] &= 0b11;
    let mut digits = Vec::new();
    while digits.is_empty() || number != [0; 17] {
        let mut remainder = 0;
        for byte in &mut number {
            let dividend = remainder << 8 | u32::from(*byte);
            (*byte, remainder) = ((dividend / 36) as u8, dividend % 36);
        }
        digits.extend(char::from_digit(remainder, 36));
    }
    digits.into_iter().rev().collect()
}

fn client_key(mechanism: ScramMechanism, salted_password: &[u8]) -> Vec<u8> {
    sign(mechanism, salted_password, b"Client Key")
}

fn sign(mechanism: ScramMechanism, key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithms(mechanism).0, key), message).as_ref().to_vec()
}

fn hash(mechanism: ScramMechanism, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithms(mechanism).0.digest_algorithm(), bytes).as_ref().to_vec()
}

fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}

fn is_same_secret(left: &[u8], right: &[u8]) -> bool {
    constant_time::verify_slices_are_equal(left, right).is_ok()
}

pub(crate) fn check_options(jaas: &Jaas, may_list_users: bool) -> Result<(), SetupError> {
    if jaas.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(jaas.error("tokenauth asks for a delegation token, which Kasen lacks; log in as a user"));
    }
    if !may_list_users && jaas.prefixed("user_").next().is_some() {
        return Err(jaas.error(
            "user_NAME options create no users but for nodes on the controller listener; use `kasen user` or \
             sasl.scram.initial.users, and remove them",
        ));
    }
    jaas.allow_only(&["username", "password", "tokenauth", "user_*"])
}
