//! Credentials for users who do not exist, so that a login fails in the same way for any name.

use std::collections::BTreeSet;

use aws_lc_rs::hmac;
use kasen_wire::access::{ScramCredential, ScramMechanism};

use super::{ITERATIONS, ScramUsers, base36, key_length};

/// How many real credentials are looked at for each login.
const SAMPLE_SIZE: usize = 64;

/// What a stranger can tell about the tool that made a credential.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    iterations: u32,
    /// None for the base-36 text of Kafka's tools, whose length varies.
    salt_bytes: Option<usize>,
}

impl Shape {
    const USUAL: Shape = Shape { iterations: *ITERATIONS.start(), salt_bytes: None };

    fn of(credential: &ScramCredential) -> Shape {
        let salt = &credential.salt;
        let is_base36 = (22..=26).contains(&salt.len())
            && salt.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_lowercase());
        Shape { iterations: credential.iterations, salt_bytes: (!is_base36).then_some(salt.len()) }
    }
}

pub(super) struct Account {
    pub credential: ScramCredential,
    pub exists: bool,
}

/// The decoy is made for real users too, so that both take the same work.
pub(super) fn look_up(users: &dyn ScramUsers, user: &str, mechanism: ScramMechanism) -> Account {
    let decoy = std::hint::black_box(decoy(users, user, mechanism));
    let real = users.credential(user, mechanism);
    Account { exists: real.is_some(), credential: real.unwrap_or(decoy) }
}

pub(super) fn decoy(users: &dyn ScramUsers, user: &str, mechanism: ScramMechanism) -> ScramCredential {
    let key = |bytes: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, bytes);
    let seed = hmac::sign(&key(&users.decoy_key()), format!("{},{user}", mechanism.name()).as_bytes());
    let seed = key(seed.as_ref());
    let draw = |purpose: String| hmac::sign(&seed, purpose.as_bytes()).as_ref().to_vec();

    // The highest draw wins, so a name keeps its shape while users of the same shapes come and go.
    let shapes: BTreeSet<Shape> = users.sample(mechanism, SAMPLE_SIZE).iter().map(Shape::of).collect();
    let rank = |shape: &Shape| draw(format!("shape {} {}", shape.iterations, shape.salt_bytes.unwrap_or(0)));
    let shape = shapes.into_iter().max_by_key(rank).unwrap_or(Shape::USUAL);

    let mut bytes = (0u32..).flat_map(|block| draw(format!("salt {block}")));
    let salt = match shape.salt_bytes {
        Some(length) => bytes.take(length).collect(),
        None => base36(std::array::from_fn(|_| bytes.next().unwrap_or_default())).into_bytes(),
    };
    let no_key = vec![0; key_length(mechanism)];
    ScramCredential { salt, iterations: shape.iterations, stored_key: no_key.clone(), server_key: no_key }
}
