//! SASL messages from strangers, and the settings that say who they are.

use std::io;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use kasen_env::Env;
use kasen_env::sim::Machine;
use kasen_sasl::{
    Credentials, Exchange, HttpLogin, KeySet, NameRules, ScramUsers, Server, Step, Transport, scram,
};
use kasen_tls::rules::MappingRules;
use kasen_wire::access::{Properties, ScramCredential, ScramMechanism};
use kasen_wire::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use kasen_wire::{ApiKey, Decoder, Encoder, Message, Request};

use super::{Target, block_on, line, lines, utf8};

pub const TARGET: Target = Target {
    name: "logins",
    parsers: &[
        (b'p', plain),
        (b's', scram_server),
        (b'c', scram_client),
        (b'o', bearer_message),
        (b't', token),
        (b'w', |input| KeySet::parse(utf8(input)?).ok().map(drop)),
        (b'j', jaas_line),
        (b'f', jaas_file),
        (b'u', |input| scram::parse_users(&env(), utf8(input)?).ok().map(drop)),
        (b'm', mapping_rules),
        (b'k', kerberos_rules),
        (b'd', distinguished_name),
    ],
};

const PACKAGE: &str = "org.apache.kafka.common.security";
const JAAS: &str = "sasl.jaas.config";

/// It has no network.
fn env() -> Env {
    Machine::new(1).env()
}

/// A user whose keys come from no password, so that every proof is wrong.
struct Alice;

impl ScramUsers for Alice {
    fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<ScramCredential> {
        self.sample(mechanism, 1).pop().filter(|_| user == "alice")
    }

    fn sample(&self, _: ScramMechanism, _: usize) -> Vec<ScramCredential> {
        vec![ScramCredential {
            salt: vec![1; 8],
            iterations: 4096,
            stored_key: vec![2; 32],
            server_key: vec![3; 32],
        }]
    }

    fn decoy_key(&self) -> [u8; 16] {
        [4; 16]
    }
}

async fn begin(mechanism: &str, setting: Option<(&str, String)>) -> Exchange {
    let values =
        Properties::from_iter(setting.into_iter().chain([("sasl.enabled.mechanisms", mechanism.into())]));
    Server::new(&env(), |_| values.clone(), Arc::new(Alice)).await.unwrap().begin(mechanism).unwrap()
}

fn plain(input: &[u8]) -> Option<()> {
    let users = format!("{PACKAGE}.plain.PlainLoginModule required user_alice=\"secret\";");
    let outcome = block_on(async { begin("PLAIN", Some((JAAS, users))).await.step(input).await });
    assert_eq!(outcome.is_ok(), matches!(input, b"\0alice\0secret" | b"alice\0alice\0secret"));
    outcome.ok().map(drop)
}

/// In the second message, `$` stands for the nonce of the challenge.
fn scram_server(input: &[u8]) -> Option<()> {
    let (first, second) = line(input)?;
    block_on(async {
        let mut exchange = begin("SCRAM-SHA-256", None).await;
        let Step::Challenge(challenge) = exchange.step(first.as_bytes()).await.ok()? else {
            panic!("a login without a proof")
        };
        let nonce = challenge.split(|byte| *byte == b',').next().unwrap().strip_prefix(b"r=").unwrap();
        assert!(exchange.step(&with_nonce(second, nonce)).await.is_err(), "a login with a wrong proof");
        Some(())
    })
}

fn with_nonce(message: &[u8], nonce: &[u8]) -> Vec<u8> {
    Vec::from_iter(message.splitn(2, |byte| *byte == b'$')).join(nonce)
}

/// A broker that gives these answers, in which `$` stands for the client's nonce.
struct Impostor<'a>(Vec<&'a [u8]>);

impl Transport for Impostor<'_> {
    async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        if R::KEY != ApiKey::SaslAuthenticate {
            return Ok(R::Response::default());
        }
        let asked: SaslAuthenticateRequest = recoded(request, version);
        let nonce = asked.auth_bytes.rsplit(|byte| *byte == b'=').next().unwrap();
        let auth_bytes = with_nonce(self.0.remove(0), nonce).into();
        Ok(recoded(&SaslAuthenticateResponse { auth_bytes, ..Default::default() }, version))
    }
}

fn recoded<M: Message>(message: &impl Message, version: i16) -> M {
    let mut out = Encoder::default();
    message.encode(&mut out, version);
    M::decode(&mut Decoder::new(Bytes::from(out.bytes)), version).unwrap()
}

fn scram_client(input: &[u8]) -> Option<()> {
    let (challenge, verdict) = line(input)?;
    let mut broker = Impostor(vec![challenge.as_bytes(), verdict]);
    let values = Properties::from_iter([("sasl.username", "alice"), ("sasl.password", "secret")]);
    block_on(async {
        let client = Credentials::new(&env(), "SCRAM-SHA-256", &values).unwrap();
        assert!(client.log_in("broker", &mut broker).await.is_err(), "the client trusts an impostor");
    });
    broker.0.is_empty().then_some(())
}

/// The listener takes tokens without a signature, so that their claims are reached.
fn bearer_message(input: &[u8]) -> Option<()> {
    let class =
        format!("{PACKAGE}.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler");
    let setting = Some(("sasl.server.callback.handler.class", class));
    let step = block_on(async { begin("OAUTHBEARER", setting).await.step(input).await });
    let Step::Done { login, .. } = step.ok()? else { return None };
    assert!(!login.principal.name().is_empty());
    Some(())
}

fn token(input: &[u8]) -> Option<()> {
    let [header, claims] = lines(input)?.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    bearer_message(format!("n,,\x01auth=Bearer {header}.{claims}.\x01\x01").as_bytes())
}

fn user_and_password(env: &Env, key: &str, value: &str) -> Option<(String, String)> {
    let credentials = Credentials::new(env, "PLAIN", &Properties::from_iter([(key, value)])).ok()?;
    let Ok(Some(HttpLogin::Password { user, password })) = block_on(credentials.for_http()) else {
        panic!("PLAIN has a password")
    };
    Some((user.to_owned(), password.to_owned()))
}

fn jaas_line(input: &[u8]) -> Option<()> {
    let pair = user_and_password(&env(), JAAS, utf8(input)?)?;
    let [user, password] = [&pair.0, &pair.1]
        .map(|text| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r"));
    let line =
        format!("{PACKAGE}.plain.PlainLoginModule required username=\"{user}\" password=\"{password}\";");
    assert_eq!(user_and_password(&env(), JAAS, &line), Some(pair));
    Some(())
}

fn jaas_file(input: &[u8]) -> Option<()> {
    let env = env();
    env.fs.replace(Path::new("/jaas.conf"), input).unwrap();
    user_and_password(&env, "java.security.auth.login.config", "/jaas.conf").map(drop)
}

fn mapping_rules(input: &[u8]) -> Option<()> {
    let [rules, subject] = lines(input)?;
    MappingRules::parse(rules).ok()?.apply(subject).map(drop)
}

fn kerberos_rules(input: &[u8]) -> Option<()> {
    let [rules, principal] = lines(input)?;
    NameRules::parse(rules).ok()?.user_of(principal).ok().map(drop)
}

/// ACLs hold this text, so no value may pass for a further attribute: each `=` that is not escaped follows a separator.
fn distinguished_name(input: &[u8]) -> Option<()> {
    let name = kasen_tls::spell_name(input)?;
    let (mut characters, mut is_in_value) = (name.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => assert!(characters.next().is_some(), "{name}"),
            '=' => assert!(!std::mem::replace(&mut is_in_value, true), "{name}"),
            ',' | '+' => is_in_value = false,
            _ => {}
        }
    }
    Some(())
}
