//! The server's side.

use std::sync::Arc;

use kasen_env::{Blocking, Env};
use kasen_wire::access::{Principal, Properties};

use super::gss::{Accepted, Context, Credential, Failure, Gss, Usage};
use super::names::{self, NameRules};
use super::settings::{KerberosSettings, Keytab};
use super::{MECHANISM, NO_LAYER, ONLY_NO_LAYER};
use crate::jaas::{Jaas, Module};
use crate::{Login, Refusal, SetupError, Step};

/// They wait only for local files: the keytab and the replay cache.
const THREADS: usize = 4;

/// How every principal starts that a KDC gives to callers who prove nothing (RFC 8062).
const ANONYMOUS: &str = "WELLKNOWN/ANONYMOUS@";

/// One listener's service principal.
#[derive(Clone)]
pub struct Acceptor {
    key: Arc<ServiceKey>,
    rules: Arc<NameRules>,
    pool: Blocking,
}

struct ServiceKey {
    gss: &'static Gss,
    keytab: Keytab,
}

impl ServiceKey {
    /// Each login reads the keytab anew, so a rotated key needs no restart.
    fn read(&self) -> Result<Credential, Failure> {
        self.gss.acquire(Usage::Accept, Some(&self.keytab.principal), &[(c"keytab", &self.keytab.file)])
    }
}

impl Acceptor {
    pub async fn new(env: &Env, values: &Properties) -> Result<Acceptor, SetupError> {
        const NEEDED: &str =
            "a GSSAPI listener needs a Krb5LoginModule line with useKeyTab=true, keyTab and principal";
        let jaas = Jaas::find(env, values, Module::Kerberos)?.ok_or_else(|| {
            let problem = format!("{NEEDED}; give one, or leave GSSAPI out of sasl.enabled.mechanisms");
            SetupError::new("sasl.jaas.config", problem)
        })?;
        let keytab = KerberosSettings::read(values, Some(&jaas))?.keytab.ok_or_else(|| jaas.error(NEEDED))?;
        let mut rules = NameRules::parse(values.get(names::RULES).unwrap_or("DEFAULT"))?;

        let pool = env.scheduler.blocking_pool("kerberos", THREADS);
        let opened = pool.run(move || {
            let key = ServiceKey { gss: Gss::system()?, keytab };
            key.read().map_err(|failure| {
                let Keytab { principal, file } = &key.keytab;
                format!(
                    "no key for {principal:?} in {file:?}: {failure}; `klist -k` lists a keytab's principals"
                )
            })?;
            Ok::<_, String>((default_realm(key.gss), key))
        });
        let (realm, key) = opened.await.map_err(|problem| jaas.error(problem))?;
        if realm.is_none() && rules.has_default() {
            tracing::warn!("krb5.conf names no default_realm, so DEFAULT in {} matches nobody", names::RULES);
        }
        rules.default_realm = realm;
        Ok(Acceptor { key: Arc::new(key), rules: Arc::new(rules), pool })
    }

    pub fn begin(&self) -> Exchange {
        Exchange { acceptor: self.clone(), stage: Some(Stage::Ticket) }
    }
}

fn default_realm(gss: &'static Gss) -> Option<String> {
    Some(gss.qualify("anyone").ok()?.split_once('@')?.1.to_owned())
}

pub struct Exchange {
    acceptor: Acceptor,
    /// None once the login has ended, well or badly.
    stage: Option<Stage>,
}

/// What the server waits for.
enum Stage {
    Ticket,
    /// The empty answer to its proof.
    Nod(Session),
    Choice(Session),
}

struct Session {
    context: Context,
    client: String,
}

impl Exchange {
    pub async fn step(&mut self, token: &[u8]) -> Result<Step, Refusal> {
        match self.stage.take() {
            Some(Stage::Ticket) => {
                let (key, token) = (self.acceptor.key.clone(), token.to_vec());
                let accepted = self.acceptor.pool.run(move || key.read()?.accept(&token)).await;
                let Accepted { context, client, reply } = accepted.map_err(refusal)?;
                let client = String::from_utf8(client).map_err(|_| refusal("the principal is not UTF-8"))?;
                let session = Session { context, client };
                if reply.is_empty() {
                    return self.offer(session);
                }
                self.stage = Some(Stage::Nod(session));
                Ok(Step::Challenge(reply))
            }
            Some(Stage::Nod(session)) if token.is_empty() => self.offer(session),
            Some(Stage::Choice(Session { mut context, client })) => {
                let choice = context.unwrap(token).map_err(|failure| failure.to_string());
                let user = choice.and_then(|choice| admit(&self.acceptor.rules, &client, &choice));
                let principal = Principal::user(&user.map_err(|reason| refusal(reason).of(&client))?);
                Ok(Step::Done { reply: None, login: Login { principal, expires_at_ms: None } })
            }
            Some(Stage::Nod(_)) | None => Err(refusal("a token came out of turn")),
        }
    }

    fn offer(&mut self, mut session: Session) -> Result<Step, Refusal> {
        let offer =
            session.context.wrap(&ONLY_NO_LAYER).map_err(|failure| refusal(failure).of(&session.client))?;
        self.stage = Some(Stage::Choice(session));
        Ok(Step::Challenge(offer))
    }
}

/// The user that a proven client becomes, given its choice of a layer and of whom to act as.
pub(super) fn admit(rules: &NameRules, client: &str, choice: &[u8]) -> Result<String, String> {
    let Some((&[NO_LAYER, ..], acts_as)) = choice.split_first_chunk::<4>() else {
        return Err("the client chose a security layer; use SASL_SSL to protect traffic".into());
    };
    if client.starts_with(ANONYMOUS) {
        return Err("the ticket is anonymous".into());
    }
    let user = rules.user_of(client)?;
    let without_realm = client.rsplit_once('@').map_or(client, |(name, _)| name);
    if !["", client, without_realm, &user].map(str::as_bytes).contains(&acts_as) {
        return Err("the client asked to act as somebody else".into());
    }
    Ok(user)
}

fn refusal(reason: impl ToString) -> Refusal {
    Refusal::new(MECHANISM, reason.to_string())
}
