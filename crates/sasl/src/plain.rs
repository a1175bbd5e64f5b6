//! PLAIN (RFC 4616), against the users that the JAAS entry lists.

use std::collections::BTreeMap;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};

use crate::jaas::{self, Jaas, Module};
use crate::{Login, Refusal, SetupError, Step};

pub(crate) const NAME: &str = "PLAIN";
pub(crate) const OPTIONS: &[&str] = &["username", "password", "user_*"];

/// Passwords are kept as hashes, so that comparing takes the same time for every length.
pub(crate) struct Users(BTreeMap<String, Digest>);

impl Users {
    pub fn new(jaas: Option<&Jaas>) -> Result<Users, SetupError> {
        let example = "user_NAME=\"PASSWORD\"";
        let Some(jaas) = jaas else {
            let class = Module::Plain.class();
            let problem = format!(
                "PLAIN has no users; set listener.name.LISTENER.plain.{} to `{class} required {example};`",
                jaas::LINE
            );
            return Err(SetupError::new(jaas::LINE, problem));
        };
        jaas.allow_only(OPTIONS)?;
        let users = jaas.prefixed("user_").map(|(user, password)| (user.to_owned(), hash(password)));
        Ok(Users(users.collect()))
    }

    pub fn contains(&self, user: &str) -> bool {
        self.0.contains_key(user)
    }

    pub fn check(&self, user: &str, password: &str) -> Result<Login, Refusal> {
        let given = hash(password);
        let stored = self.0.get(user);
        let is_equal = verify_slices_are_equal(stored.unwrap_or(&given).as_ref(), given.as_ref()).is_ok();
        match stored {
            Some(_) if is_equal => Ok(Login::lasting(user)),
            _ => Err(bad_password(user, stored.is_some())),
        }
    }

    pub fn step(&self, message: &[u8]) -> Result<Step, Refusal> {
        let parts: Vec<&str> = str::from_utf8(message).unwrap_or_default().splitn(4, '\0').collect();
        let [acting_as, user, password] = parts[..] else {
            return Err(Refusal::openly("a PLAIN message must be three UTF-8 fields separated by NUL"));
        };
        if user.is_empty() {
            return Err(Refusal::openly("username not specified"));
        }
        if password.is_empty() {
            return Err(Refusal::openly("password not specified").of(user));
        }
        let login = self.check(user, password)?;
        if !acting_as.is_empty() && acting_as != user {
            return Err(Refusal::impersonation().of(user));
        }
        Ok(Step::Done { reply: Some(Vec::new()), login })
    }
}

fn hash(password: &str) -> Digest {
    digest(&SHA256, password.as_bytes())
}

pub(crate) fn bad_password(user: &str, exists: bool) -> Refusal {
    let reason = password_fault(exists).to_owned();
    Refusal { reason, ..Refusal::openly("Invalid username or password") }.of(user)
}

pub(crate) fn password_fault(user_exists: bool) -> &'static str {
    if user_exists { "wrong password" } else { "unknown user" }
}

pub(crate) fn client_message(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into_bytes()
}
