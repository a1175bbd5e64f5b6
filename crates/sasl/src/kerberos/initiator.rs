//! The client's side.

use std::ffi::CString;
use std::sync::Arc;

use kasen_env::{Blocking, Env};
use kasen_wire::access::Properties;
use tokio::sync::Mutex;

use super::gss::{Context, Credential, Failure, Gss, Usage};
use super::settings::{KerberosSettings, Keytab, SERVICE_NAME, TicketCache};
use super::{NO_LAYER, ONLY_NO_LAYER};
use crate::jaas::{Jaas, Module};
use crate::{LoginError, SetupError};

/// Logins take turns at the ticket caches, which the process shares. So many connections ask the KDC once,
/// and one that gives up on a silent KDC leaves no job queued.
static TURN: Mutex<()> = Mutex::const_new(());

#[derive(Clone)]
pub struct Initiator {
    gss: &'static Gss,
    service: Arc<str>,
    /// Tried first, as Java does.
    cache: Option<TicketCache>,
    keytab: Option<Keytab>,
    pool: Blocking,
}

impl Initiator {
    /// Asks the KDC nothing yet.
    pub fn new(env: &Env, values: &Properties) -> Result<Initiator, SetupError> {
        let jaas = Jaas::find(env, values, Module::Kerberos)?;
        let KerberosSettings { service, keytab, cache } = KerberosSettings::read(values, jaas.as_ref())?;
        let service = service.ok_or_else(|| {
            let problem = "GSSAPI needs it; give the first part of the brokers' principal, usually kafka, or \
                           choose another SASL mechanism";
            SetupError::new(SERVICE_NAME, problem)
        })?;
        let gss = Gss::system().map_err(|problem| SetupError::new("sasl.jaas.config", problem))?;
        Ok(Initiator {
            gss,
            service: service.into(),
            cache,
            keytab,
            pool: env.scheduler.blocking_pool("kerberos", 1),
        })
    }

    /// `host` is the second part of the server's principal.
    pub fn begin(&self, host: &str) -> Conversation {
        let target = format!("{}@{host}", self.service);
        Conversation { initiator: self.clone(), target, stage: Stage::Start }
    }

    fn show_ticket(&self, target: &str) -> Result<(Session, Vec<u8>), LoginError> {
        let initiate = |credential: Credential| {
            credential.initiate(target).map(|(context, token)| (Session { credential, context }, token))
        };
        let (outcome, source) =
            match (self.cache.as_ref().map(|cache| self.cached(cache).and_then(initiate)), &self.keytab) {
                (None | Some(Err(_)), Some(keytab)) => (
                    self.fetched(keytab).and_then(initiate),
                    format!("as {:?} from {:?}", keytab.principal, keytab.file),
                ),
                (Some(outcome), _) => (outcome, "from the ticket cache, which kinit fills".to_owned()),
                (None, None) => unreachable!("the settings name a source"),
            };
        outcome.map_err(|failure| {
            let message = format!(
                "cannot get a Kerberos ticket for {} {source}: {failure}",
                target.replacen('@', "/", 1)
            );
            if failure.is_outage { LoginError::Unavailable(message) } else { LoginError::Refused(message) }
        })
    }

    fn cached(&self, cache: &TicketCache) -> Result<Credential, Failure> {
        let store = cache.name.as_deref().map(|name| (c"ccache", name));
        self.gss.acquire(Usage::Initiate, cache.principal.as_deref(), store.as_slice())
    }

    /// The library keeps the tickets in memory, and fetches new ones once half their life is over.
    fn fetched(&self, Keytab { principal, file }: &Keytab) -> Result<Credential, Failure> {
        let cache =
            CString::new(format!("MEMORY:kasen {principal:?} {file:?}")).expect("quoting escapes NUL");
        let acquire = |usage, store: &[_]| self.gss.acquire(usage, Some(principal), store);
        acquire(Usage::Initiate, &[(c"client_keytab", file.as_c_str()), (c"ccache", &cache)])
            // For a missing key the library blames the empty cache. Asked as a server, it names the keytab.
            .map_err(|failure| acquire(Usage::Accept, &[(c"keytab", file)]).err().unwrap_or(failure))
    }
}

pub struct Conversation {
    initiator: Initiator,
    /// As `SERVICE@HOST`.
    target: String,
    stage: Stage,
}

enum Stage {
    Start,
    AwaitsProof(Session),
    AwaitsOffer(Context),
    Done,
    Failed,
}

struct Session {
    credential: Credential,
    context: Context,
}

impl Conversation {
    /// The next token, which is sent even if it is empty. The first challenge is empty.
    pub async fn step(&mut self, challenge: &[u8]) -> Result<Vec<u8>, LoginError> {
        let (initiator, target, challenge) =
            (self.initiator.clone(), self.target.clone(), challenge.to_vec());
        let stage = std::mem::replace(&mut self.stage, Stage::Failed);
        let turn = TURN.lock().await;
        let job = move || {
            let _turn = turn;
            advance(&initiator, &target, stage, &challenge)
        };
        let (stage, token) = self.initiator.pool.run(job).await?;
        self.stage = stage;
        Ok(token)
    }

    /// Whether the last token has been handed out.
    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }
}

fn advance(
    initiator: &Initiator,
    target: &str,
    stage: Stage,
    challenge: &[u8],
) -> Result<(Stage, Vec<u8>), LoginError> {
    let unproven =
        |failure| LoginError::Refused(format!("the server did not prove itself by Kerberos: {failure}"));
    match stage {
        Stage::Start => {
            initiator.show_ticket(target).map(|(session, token)| (Stage::AwaitsProof(session), token))
        }
        Stage::AwaitsProof(Session { credential, mut context }) => {
            credential.confirm(&mut context, target, challenge).map_err(unproven)?;
            Ok((Stage::AwaitsOffer(context), Vec::new()))
        }
        Stage::AwaitsOffer(mut context) => match context.unwrap(challenge).map_err(unproven)?[..] {
            [layers, _, _, _] if layers & NO_LAYER != 0 => {
                Ok((Stage::Done, context.wrap(&ONLY_NO_LAYER).map_err(unproven)?))
            }
            _ => Err(LoginError::Refused(
                "the server demands a Kerberos security layer, which Kasen lacks".into(),
            )),
        },
        Stage::Done | Stage::Failed => {
            Err(LoginError::Refused("the server sent a Kerberos token out of turn".into()))
        }
    }
}
