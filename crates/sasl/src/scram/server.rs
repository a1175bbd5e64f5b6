//! The server's two turns.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kasen_env::Env;
use kasen_wire::access::ScramMechanism;

use super::decoy::{Account, look_up};
use super::{ScramUsers, hash, is_same_secret, new_nonce, sign, xor};
use crate::plain::password_fault;
use crate::{Login, Refusal, Step, gs2};

/// Far more than a name and a nonce need. Parts of a message are copied before anybody has logged in.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

pub(crate) struct Exchange {
    mechanism: ScramMechanism,
    users: Arc<dyn ScramUsers>,
    server_nonce: String,
    challenged: Option<Challenged>,
}

struct Challenged {
    user: String,
    account: Account,
    header: String,
    client_nonce: String,
    /// The first two messages, as both sides sign them.
    transcript: String,
}

impl Exchange {
    pub fn new(env: &Env, mechanism: ScramMechanism, users: Arc<dyn ScramUsers>) -> Exchange {
        Exchange::with_nonce(mechanism, users, new_nonce(env))
    }

    pub(super) fn with_nonce(
        mechanism: ScramMechanism,
        users: Arc<dyn ScramUsers>,
        nonce: String,
    ) -> Exchange {
        Exchange { mechanism, users, server_nonce: nonce, challenged: None }
    }

    pub fn step(&mut self, message: &[u8]) -> Result<Step, Refusal> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(Refusal::openly(
                "a SCRAM message may have 8 KiB; shorten the name, nonce or extensions",
            ));
        }
        let message = str::from_utf8(message).unwrap_or_default();
        match self.challenged.take() {
            None => self.challenge(message),
            Some(challenged) => {
                self.judge(&challenged, message).map_err(|reason| self.refuse(reason).of(&challenged.user))
            }
        }
    }

    fn refuse(&self, reason: &str) -> Refusal {
        Refusal::new(self.mechanism.name(), reason)
    }

    fn challenge(&mut self, message: &str) -> Result<Step, Refusal> {
        let malformed = || self.refuse("the first SCRAM message is malformed");
        let (header, bare) = gs2::split(message).ok_or_else(malformed)?;
        let mut fields = bare.split(',');
        let mut field = |prefix| fields.next()?.strip_prefix(prefix);
        let user = field("n=").and_then(gs2::unescape).ok_or_else(malformed)?;
        let is_nonce = |nonce: &&str| !nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic());
        let client_nonce = field("r=").filter(is_nonce).ok_or_else(malformed)?;
        // The remaining fields are extensions, and only this one changes what the login means.
        if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(Refusal::openly("delegation tokens are not supported; log in as a user").of(&user));
        }
        if header.acting_as.is_some_and(|other| other != user) {
            return Err(Refusal::impersonation().of(&user));
        }

        let account = look_up(&*self.users, &user, self.mechanism);
        let salt = BASE64_STANDARD.encode(&account.credential.salt);
        let challenge =
            format!("r={client_nonce}{},s={salt},i={}", self.server_nonce, account.credential.iterations);
        self.challenged = Some(Challenged {
            user,
            account,
            header: header.text.to_owned(),
            client_nonce: client_nonce.to_owned(),
            transcript: format!("{bare},{challenge}"),
        });
        Ok(Step::Challenge(challenge.into_bytes()))
    }

    fn judge(&self, challenged: &Challenged, message: &str) -> Result<Step, &'static str> {
        const MALFORMED: &str = "the final SCRAM message is malformed";
        let Challenged { user, account, header, client_nonce, transcript } = challenged;
        let (signed, proof) = message.rsplit_once(",p=").ok_or(MALFORMED)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| MALFORMED)?;
        let mut fields = signed.split(',');
        let mut field = |prefix| fields.next().and_then(|field| field.strip_prefix(prefix)).ok_or(MALFORMED);
        if field("c=")? != BASE64_STANDARD.encode(header) {
            return Err("the final SCRAM message does not repeat the header of the first");
        }
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        let before_nonce = field("r=")?.strip_suffix(&format!("{client_nonce}{}", self.server_nonce));
        if !before_nonce.is_some_and(|before| before.is_empty() || before == client_nonce) {
            return Err("the final SCRAM message has the wrong nonce");
        }

        let credential = &account.credential;
        let transcript = format!("{transcript},{signed}").into_bytes();
        let signature = sign(self.mechanism, &credential.stored_key, &transcript);
        let stored_key = hash(self.mechanism, &xor(&proof, &signature));
        let is_proven =
            is_same_secret(&stored_key, &credential.stored_key) & (proof.len() == signature.len());
        if !(is_proven & account.exists) {
            return Err(password_fault(account.exists));
        }
        if !self.users.is_current(user, self.mechanism, credential) {
            return Err("the password was changed or deleted during the login");
        }
        let verifier = BASE64_STANDARD.encode(sign(self.mechanism, &credential.server_key, &transcript));
        Ok(Step::Done { reply: Some(format!("v={verifier}").into_bytes()), login: Login::lasting(user) })
    }
}
