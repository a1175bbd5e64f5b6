//! The client's two turns, and its check that the server knows the password too.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kasen_env::{Blocking, Env};
use kasen_wire::access::{ScramCredential, ScramMechanism};
use tokio::sync::Mutex;

use super::{ITERATIONS, client_key, credential, is_same_secret, new_nonce, salt_password, sign, xor};
use crate::client::{Channel, Transport};
use crate::{LoginError, gs2};

/// Fewer would make the proof cheap to crack, and more would let a server keep the client busy.
const ACCEPTED_ITERATIONS: RangeInclusive<u32> = *ITERATIONS.start()..=1_000_000;
const HEADER: &str = "n,,";

pub(crate) struct Client {
    env: Env,
    pool: Blocking,
    mechanism: ScramMechanism,
    pub user: String,
    pub password: String,
    /// From the last login. Every broker of a cluster sends the same salt.
    keys: Mutex<Option<Keys>>,
}

#[derive(Clone)]
struct Keys {
    credential: ScramCredential,
    client_key: Vec<u8>,
}

impl Client {
    pub fn new(env: &Env, mechanism: ScramMechanism, user: String, password: String) -> Client {
        let pool = env.scheduler.blocking_pool("kasen-login", 1);
        Client { env: env.clone(), pool, mechanism, user, password, keys: Mutex::new(None) }
    }

    pub async fn log_in(&self, channel: &mut Channel<'_, impl Transport>) -> Result<(), LoginError> {
        let nonce = new_nonce(&self.env);
        let challenge = channel.send(self.first_message(&nonce).into_bytes()).await?;
        let (answer, verifier) = self.answer(&nonce, &challenge).await?;
        let verdict = channel.send(answer.into_bytes()).await?;
        let signature = verdict.split(|byte| *byte == b',').next().unwrap_or_default();
        if is_same_secret(signature, verifier.as_bytes()) {
            Ok(())
        } else {
            Err(self.distrust("it did not prove that it knows the password; check the broker's address"))
        }
    }

    pub(super) fn first_message(&self, nonce: &str) -> String {
        format!("{HEADER}n={},r={nonce}", gs2::escape(&self.user))
    }

    /// The final message, and what the server must reply.
    pub(super) async fn answer(
        &self,
        own_nonce: &str,
        challenge: &[u8],
    ) -> Result<(String, String), LoginError> {
        let challenge = str::from_utf8(challenge).unwrap_or_default();
        let (nonce, salt, iterations) =
            parse_challenge(challenge).ok_or_else(|| self.distrust("its challenge is malformed"))?;
        if nonce.strip_prefix(own_nonce).is_none_or(str::is_empty) {
            return Err(self.distrust("its nonce does not extend the client's"));
        }
        if !ACCEPTED_ITERATIONS.contains(&iterations) {
            let (least, most) = ACCEPTED_ITERATIONS.into_inner();
            let problem =
                format!("it asks for {iterations} iterations; set the password anew with {least} to {most}");
            return Err(self.distrust(&problem));
        }
        let Keys { credential, client_key } = self.keys(salt, iterations).await;
        let signed = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
        let transcript = format!("{},{challenge},{signed}", &self.first_message(own_nonce)[HEADER.len()..]);
        let sign = |key| sign(self.mechanism, key, transcript.as_bytes());
        let proof = BASE64_STANDARD.encode(xor(&client_key, &sign(&credential.stored_key)));
        Ok((
            format!("{signed},p={proof}"),
            format!("v={}", BASE64_STANDARD.encode(sign(&credential.server_key))),
        ))
    }

    async fn keys(&self, salt: Vec<u8>, iterations: u32) -> Keys {
        let mut cached = self.keys.lock().await;
        let fits = |keys: &&Keys| keys.credential.salt == salt && keys.credential.iterations == iterations;
        if let Some(keys) = cached.as_ref().filter(fits) {
            return keys.clone();
        }
        let (mechanism, password) = (self.mechanism, self.password.clone());
        let derive = move || {
            let salted = salt_password(mechanism, &password, &salt, iterations);
            let credential = credential(mechanism, &salt, iterations, &salted);
            Keys { credential, client_key: client_key(mechanism, &salted) }
        };
        cached.insert(self.pool.run(derive).await).clone()
    }

    fn distrust(&self, problem: &str) -> LoginError {
        LoginError::Refused(format!("the broker failed the {} login: {problem}", self.mechanism.name()))
    }
}

fn parse_challenge(challenge: &str) -> Option<(&str, Vec<u8>, u32)> {
    let mut fields = challenge.split(',');
    let mut field = |prefix| fields.next()?.strip_prefix(prefix);
    Some((field("r=")?, BASE64_STANDARD.decode(field("s=")?).ok()?, field("i=")?.parse().ok()?))
}
