//! Clients and servers of this crate, joined without a network.

mod passwords;
mod setup;
mod tokens;

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use kasen_env::{Blocking, Clock, Env, Scheduler};
use kasen_sasl::{
    Credentials, Exchange, Login, LoginError, ScramUsers, Server, SetupError, Step, Transport, scram,
};
use kasen_wire::access::{Properties, ScramCredential, ScramMechanism};
use kasen_wire::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use kasen_wire::{ErrorCode, Request};
use parking_lot::Mutex;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";
const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
const JAAS: &str = "sasl.jaas.config";
const ENABLED: &str = "sasl.enabled.mechanisms";

/// Users, a clock that moves when told, and a count of blocking jobs.
#[derive(Default)]
struct World {
    users: Mutex<BTreeMap<(String, ScramMechanism), ScramCredential>>,
    now_ms: AtomicI64,
    jobs: Arc<AtomicUsize>,
}

impl World {
    fn new() -> Arc<World> {
        Arc::default()
    }

    fn env(self: &Arc<World>) -> Env {
        Env { clock: self.clone(), scheduler: self.clone(), ..Env::os() }
    }

    fn add_users(self: &Arc<World>, text: &str) {
        let users = scram::parse_users(&self.env(), text).unwrap();
        self.users
            .lock()
            .extend(users.into_iter().map(|(user, mechanism, stored)| ((user, mechanism), stored)));
    }

    async fn server(self: &Arc<World>, values: &[(&str, &str)]) -> Result<Server, SetupError> {
        Server::new(&self.env(), |_| properties(values), self.clone()).await
    }

    fn client(
        self: &Arc<World>,
        mechanism: &str,
        values: &[(&str, &str)],
    ) -> Result<Credentials, SetupError> {
        Credentials::new(&self.env(), mechanism, &properties(values))
    }

    /// Since the last call.
    fn take_jobs(&self) -> usize {
        self.jobs.swap(0, Ordering::SeqCst)
    }

    fn set_time(&self, seconds: i64) {
        self.now_ms.store(seconds * 1000, Ordering::SeqCst);
    }
}

impl ScramUsers for World {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
        self.users.lock().get(&(user.to_owned(), mechanism)).cloned()
    }

    fn sample(&self, mechanism: ScramMechanism, limit: usize) -> Vec<ScramCredential> {
        let users = self.users.lock();
        users
            .iter()
            .filter(|(key, _)| key.1 == mechanism)
            .map(|(_, stored)| stored.clone())
            .take(limit)
            .collect()
    }

    fn decoy_key(&self) -> [u8; 16] {
        [7; 16]
    }
}

impl Clock for World {
    fn now_ms(&self) -> i64 {
        self.now_ms.load(Ordering::SeqCst)
    }
}

impl Scheduler for World {
    fn spawn_io(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        tokio::spawn(task);
    }

    fn spawn_apart(&self, _: &str, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        tokio::spawn(task);
    }

    fn blocking_pool(&self, _: &str, _: usize) -> Blocking {
        let jobs = self.jobs.clone();
        Blocking::new(move |job| {
            jobs.fetch_add(1, Ordering::SeqCst);
            job();
        })
    }
}

fn properties(values: &[(&str, &str)]) -> Properties {
    values.iter().copied().collect()
}

struct Link {
    server: Server,
    exchange: Option<Exchange>,
    login: Option<Login>,
    sent: Vec<String>,
    /// Changes the server's last reply on its way.
    tamper: fn(&mut Vec<u8>),
}

impl Link {
    fn to(server: &Server) -> Link {
        Link { server: server.clone(), exchange: None, login: None, sent: Vec::new(), tamper: |_| {} }
    }

    fn shake_hands(&mut self, mechanism: &str) -> SaslHandshakeResponse {
        self.exchange = self.server.begin(mechanism);
        SaslHandshakeResponse {
            error_code: if self.exchange.is_some() {
                ErrorCode::NONE
            } else {
                ErrorCode::UNSUPPORTED_SASL_MECHANISM
            },
            mechanisms: self.server.mechanisms().into_iter().map(String::from).collect(),
        }
    }

    async fn authenticate(&mut self, token: &[u8]) -> SaslAuthenticateResponse {
        self.sent.push(String::from_utf8_lossy(token).into());
        let mut response = SaslAuthenticateResponse::default();
        match self.exchange.as_mut().unwrap().step(token).await {
            Ok(Step::Challenge(challenge)) => response.auth_bytes = challenge.into(),
            Ok(Step::Done { reply, login }) => {
                let mut reply = reply.unwrap();
                (self.tamper)(&mut reply);
                (response.auth_bytes, self.login) = (reply.into(), Some(login));
            }
            Err(refusal) => {
                response.error_code = ErrorCode::SASL_AUTHENTICATION_FAILED;
                response.error_message = Some(refusal.message);
            }
        }
        response
    }
}

impl Transport for Link {
    async fn send<R: Request>(&mut self, _: i16, request: &R) -> io::Result<R::Response> {
        let request: &(dyn Any + Send + Sync) = request;
        let response: Box<dyn Any + Send> = match request.downcast_ref::<SaslHandshakeRequest>() {
            Some(handshake) => Box::new(self.shake_hands(&handshake.mechanism)),
            None => Box::new(
                self.authenticate(&request.downcast_ref::<SaslAuthenticateRequest>().unwrap().auth_bytes)
                    .await,
            ),
        };
        Ok(*response.downcast().unwrap())
    }
}

/// In a task of its own, which shows that the futures are `Send`.
async fn log_in(client: &Credentials, server: &Server) -> Result<Login, LoginError> {
    let (client, mut link) = (client.clone(), Link::to(server));
    tokio::spawn(async move { client.log_in("broker", &mut link).await.map(|_| link.login.unwrap()) })
        .await
        .unwrap()
}

fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}
