//! The logins of one listener.

use std::sync::Arc;

use kasen_env::Env;
use kasen_wire::access::{Properties, ScramMechanism};

use crate::jaas::{Jaas, Module};
use crate::mechanism::Mechanism;
use crate::scram::passwords::Passwords;
use crate::values::Values;
use crate::{Login, Refusal, ScramUsers, SetupError, Step, classes, kerberos, oauth, plain, scram};

const ENABLED: &str = "sasl.enabled.mechanisms";

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    env: Env,
    users: Arc<dyn ScramUsers>,
    passwords: Passwords,
    offers: Vec<(Mechanism, Checker)>,
}

enum Checker {
    Plain(Arc<plain::Users>),
    Scram(ScramMechanism),
    OAuthBearer(Arc<oauth::Validator>),
    Gssapi(Box<kerberos::Acceptor>),
}

impl Checker {
    async fn new(
        env: &Env,
        mechanism: Mechanism,
        values: &Properties,
        users: &dyn ScramUsers,
    ) -> Result<Checker, SetupError> {
        classes::refuse_others(values)?;
        let jaas = |module| Jaas::find(env, values, module);
        Ok(match mechanism {
            Mechanism::Plain => Checker::Plain(Arc::new(plain::Users::new(jaas(Module::Plain)?.as_ref())?)),
            Mechanism::Scram(mechanism) => {
                jaas(Module::Scram)?
                    .as_ref()
                    .map_or(Ok(()), |jaas| scram::check_options(jaas, users.has_jaas_users(mechanism)))?;
                Checker::Scram(mechanism)
            }
            Mechanism::OAuthBearer => {
                let validator =
                    oauth::Validator::new(env, values, jaas(Module::OAuthBearer)?.as_ref()).await?;
                Checker::OAuthBearer(Arc::new(validator))
            }
            Mechanism::Gssapi => Checker::Gssapi(Box::new(kerberos::Acceptor::new(env, values).await?)),
        })
    }
}

impl Server {
    /// `values` gives the listener's settings, as they apply to the mechanism that it is asked about.
    pub async fn new(
        env: &Env,
        values: impl Fn(Option<&str>) -> Properties,
        users: Arc<dyn ScramUsers>,
    ) -> Result<Server, SetupError> {
        let mut offers = Vec::new();
        for mechanism in enabled(&values(None))? {
            offers.push((
                mechanism,
                Checker::new(env, mechanism, &values(Some(mechanism.name())), &*users).await?,
            ));
        }
        let passwords = Passwords::new(env, users.clone());
        Ok(Server(Arc::new(Shared { env: env.clone(), users, passwords, offers })))
    }

    fn find(&self, name: &str) -> Option<&Checker> {
        self.0.offers.iter().find(|(mechanism, _)| mechanism.name() == name).map(|(_, checker)| checker)
    }

    /// In the order of `sasl.enabled.mechanisms`.
    pub fn mechanisms(&self) -> Vec<&'static str> {
        self.0.offers.iter().map(|(mechanism, _)| mechanism.name()).collect()
    }

    /// None if the mechanism is not enabled.
    pub fn begin(&self, mechanism: &str) -> Option<Exchange> {
        let Shared { env, users, .. } = &*self.0;
        Some(Exchange(match self.find(mechanism)? {
            Checker::Plain(users) => State::Plain(users.clone()),
            Checker::Scram(mechanism) => {
                State::Scram(Box::new(scram::server::Exchange::new(env, *mechanism, users.clone())))
            }
            Checker::OAuthBearer(validator) => State::OAuthBearer(validator.clone()),
            Checker::Gssapi(acceptor) => State::Gssapi(Box::new(acceptor.begin())),
        }))
    }

    /// For HTTP's Basic scheme: a user of any enabled PLAIN or SCRAM mechanism.
    pub async fn check_password(&self, user: &str, password: &str) -> Result<Login, Refusal> {
        let mut is_plain_user = false;
        let mut hashes = Vec::new();
        for (_, checker) in &self.0.offers {
            match checker {
                Checker::Plain(users) => match users.check(user, password) {
                    Ok(login) if !password.is_empty() => return Ok(login),
                    _ => is_plain_user = users.contains(user),
                },
                Checker::Scram(mechanism) => hashes.push(*mechanism),
                _ => {}
            }
        }
        let outcome = self.0.passwords.check(&hashes, user, password).await;
        outcome.map_err(|refusal| if is_plain_user { plain::bad_password(user, true) } else { refusal })
    }

    /// For HTTP's Bearer scheme.
    pub async fn check_token(&self, token: &str) -> Result<Login, Refusal> {
        match self.find(oauth::NAME) {
            Some(Checker::OAuthBearer(validator)) if validator.checks_signatures() => {
                validator.check(token).await
            }
            _ => Err(Refusal::new(oauth::NAME, "OAUTHBEARER with signed tokens is not enabled")),
        }
    }
}

fn enabled(values: &Properties) -> Result<Vec<Mechanism>, SetupError> {
    if values.get(ENABLED).is_none() {
        return Ok(vec![Mechanism::Gssapi]);
    }
    let mut mechanisms = Vec::new();
    for name in values.list(ENABLED) {
        let mechanism = Mechanism::parse(ENABLED, name)?;
        if !mechanisms.contains(&mechanism) {
            mechanisms.push(mechanism);
        }
    }
    if mechanisms.is_empty() {
        return Err(SetupError::new(ENABLED, "a SASL listener needs a mechanism, such as SCRAM-SHA-256"));
    }
    Ok(mechanisms)
}

/// One client's attempt to log in.
pub struct Exchange(State);

enum State {
    Plain(Arc<plain::Users>),
    Scram(Box<scram::server::Exchange>),
    OAuthBearer(Arc<oauth::Validator>),
    Gssapi(Box<kerberos::Exchange>),
    /// The client has been told of this in a challenge, which it must acknowledge.
    Refusing(Refusal),
    Over,
}

impl Exchange {
    /// After a refusal or [`Step::Done`], every further message is refused.
    pub async fn step(&mut self, token: &[u8]) -> Result<Step, Refusal> {
        let mut state = std::mem::replace(&mut self.0, State::Over);
        let step = match &mut state {
            State::Plain(users) => users.step(token)?,
            State::Scram(exchange) => exchange.step(token)?,
            State::Gssapi(exchange) => exchange.step(token).await?,
            State::OAuthBearer(validator) => {
                let offer = oauth::message::parse(token)?;
                match validator.check(offer.token).await {
                    Ok(login) => Step::Done { reply: Some(Vec::new()), login: offer.confirm(login)? },
                    Err(refusal) => {
                        let challenge = refusal.message.clone().into_bytes();
                        self.0 = State::Refusing(refusal);
                        return Ok(Step::Challenge(challenge));
                    }
                }
            }
            State::Refusing(refusal) => return Err(refusal.clone()),
            State::Over => return Err(Refusal::openly("the login is already over")),
        };
        if matches!(step, Step::Challenge(_)) {
            self.0 = state;
        }
        Ok(step)
    }

    /// The refusal that the last challenge gave away. A client need not stay for the next step, so this is
    /// the moment to delay it and to record the failure.
    pub fn pending_refusal(&self) -> Option<&Refusal> {
        match &self.0 {
            State::Refusing(refusal) => Some(refusal),
            _ => None,
        }
    }
}
