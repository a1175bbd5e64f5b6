//! The first users of a cluster, written as for `kafka-storage format --add-scram`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kasen_env::Env;
use kasen_wire::access::{ScramCredential, ScramMechanism};

use super::{ITERATIONS, credential, key_length, new_salt, salt_password};
use crate::SetupError;

const KEY: &str = "sasl.scram.initial.users";
const FORM: &str =
    "write SCRAM-SHA-256=[name=NAME,password=PASSWORD], with quotes around a value that has `,` or `]`";

type User = (String, ScramMechanism, ScramCredential);

/// Reads a list of what `kafka-storage format --add-scram` takes. Salts that are not given are random.
pub fn parse_users(env: &Env, text: &str) -> Result<Vec<User>, SetupError> {
    let mut users: Vec<User> = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let error = |problem: String| SetupError::new(KEY, format!("entry {}: {problem}", users.len() + 1));
        let (mechanism, fields, after) = split_entry(rest).ok_or_else(|| error(FORM.into()))?;
        let user = user(env, mechanism, fields).map_err(error)?;
        if users.iter().any(|earlier| (&earlier.0, earlier.1) == (&user.0, user.1)) {
            return Err(error("an earlier entry has the same name and mechanism; remove one".into()));
        }
        users.push(user);
        rest = after.trim_start_matches(|next: char| next == ',' || next.is_whitespace());
    }
    Ok(users)
}

fn split_entry(text: &str) -> Option<(ScramMechanism, BTreeMap<&str, &str>, &str)> {
    let (mechanism, mut rest) = text.split_once("=[")?;
    let mechanism = ScramMechanism::from_name(mechanism)?;
    let mut fields = BTreeMap::new();
    loop {
        let (name, tail) = rest.split_once('=')?;
        let (value, tail) = match tail.strip_prefix('"') {
            Some(quoted) => {
                let end = ["\",", "\"]"].into_iter().filter_map(|end| quoted.find(end)).min()?;
                (&quoted[..end], &quoted[end + 1..])
            }
            None => tail.split_at(tail.find([',', ']'])?),
        };
        if fields.insert(name.trim(), value).is_some() {
            return None;
        }
        rest = &tail[1..];
        if tail.starts_with(']') {
            return Some((mechanism, fields, rest));
        }
    }
}

fn user(env: &Env, mechanism: ScramMechanism, mut fields: BTreeMap<&str, &str>) -> Result<User, String> {
    let mut take = |name| fields.remove(name);
    let (name, password, iterations) = (take("name"), take("password"), take("iterations"));
    let mut take_bytes = |name| {
        let decode = |text| BASE64_STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty());
        take(name).map(|text| decode(text).ok_or(format!("{name} must be Base64"))).transpose()
    };
    let (salt, salted) = (take_bytes("salt")?, take_bytes("saltedpassword")?);
    if !fields.is_empty() {
        return Err("a field is unknown; use name, password, iterations, salt and saltedpassword".into());
    }
    let name = name.filter(|name| !name.is_empty()).ok_or("give a name")?;
    let (least, most) = ITERATIONS.into_inner();
    let iterations = iterations.map_or(Some(least), |text| text.parse().ok());
    let iterations = iterations
        .filter(|iterations| ITERATIONS.contains(iterations))
        .ok_or(format!("iterations must be from {least} to {most}"))?;
    let (salt, salted) = match (password, salt, salted) {
        (Some(password), salt, None) if !password.is_empty() => {
            let salt = salt.unwrap_or_else(|| new_salt(env));
            let salted = salt_password(mechanism, password, &salt, iterations);
            (salt, salted)
        }
        (None, Some(salt), Some(salted)) if salted.len() == key_length(mechanism) => (salt, salted),
        _ => {
            let length = key_length(mechanism);
            return Err(format!("give either a password, or a salt and a saltedpassword of {length} bytes"));
        }
    };
    Ok((name.to_owned(), mechanism, credential(mechanism, &salt, iterations, &salted)))
}
