//! Both ends of a connection in memory, with certificates that are made on the spot.

mod certificates;
mod names;
mod options;
mod socket;
mod stores;
mod trust;

use certificates::Cert;
use kasen_env::{Env, Socket};
use kasen_tls::{Acceptor, Connector, TlsError};
use kasen_wire::access::{Principal, Properties};
use proptest::test_runner::{Config, RngSeed};

type Settings<'a> = &'a [(&'a str, &'a str)];

struct Outcome {
    server: Result<(Box<dyn Socket>, Option<Principal>), TlsError>,
    client: Result<Box<dyn Socket>, TlsError>,
}

impl Outcome {
    /// The client's name, or the words of the end that refused.
    fn verdict(self) -> Result<String, String> {
        self.client.map_err(|error| error.to_string())?;
        let (_, principal) = self.server.map_err(|error| error.to_string())?;
        Ok(principal.unwrap_or_else(Principal::anonymous).name().to_owned())
    }
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(future)
}

fn properties(own: Option<&Cert>, trusted: &[&Cert], more: Settings) -> Properties {
    let mut properties = Properties::default();
    properties.set("ssl.truststore.certificates", String::from_iter(trusted.iter().map(|it| it.pem())));
    if let Some(own) = own {
        properties.set("ssl.keystore.key", own.key.serialize_pem());
        properties.set("ssl.keystore.certificate.chain", own.pem() + &own.intermediates);
    }
    more.iter().for_each(|(key, value)| properties.set(*key, *value));
    properties
}

/// `capacity` is how much the connection holds in each direction.
async fn meet(server: &Properties, client: &Properties, host: &str, capacity: usize) -> Outcome {
    let acceptor = Acceptor::new(server, &Env::os()).unwrap();
    let connector = Connector::new(client, &Env::os()).unwrap();
    let (near, far) = tokio::io::duplex(capacity);
    let (server, client) =
        tokio::join!(acceptor.accept(Box::new(far)), connector.connect(host, Box::new(near)));
    Outcome { server, client }
}

fn verdict(server: &Properties, client: &Properties, host: &str) -> Result<String, String> {
    block_on(meet(server, client, host, 1 << 16)).verdict()
}

/// An error need only contain the expected text.
#[track_caller]
fn assert_verdict(case: &str, actual: Result<String, String>, expected: Result<&str, &str>) {
    let agrees = match (&actual, expected) {
        (Ok(name), Ok(expected)) => name == expected,
        (Err(message), Err(part)) => message.contains(part),
        _ => false,
    };
    assert!(agrees, "{case}: expected {expected:?}, got {actual:?}");
}

fn setup_error(properties: &Properties) -> String {
    let errors = [Acceptor::new(properties, &Env::os()).err(), Connector::new(properties, &Env::os()).err()];
    errors.into_iter().flatten().next().expect("the settings are refused").to_string()
}
