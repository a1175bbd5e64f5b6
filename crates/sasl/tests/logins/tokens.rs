//! OAUTHBEARER, on a clock that the test moves.

use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use kasen_sasl::TokenProvider;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::*;

pub const UNSECURED: (&str, &str) = (
    "sasl.server.callback.handler.class",
    "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
);

fn encode(bytes: impl AsRef<[u8]>) -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn token(algorithm: &str, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed =
        format!("{}.{}", encode(json!({ "alg": algorithm }).to_string()), encode(claims.to_string()));
    format!("{signed}.{}", encode(sign(signed.as_bytes())))
}

fn unsigned(user: &str, expiry: i64) -> String {
    token("none", &json!({ "sub": user, "exp": expiry }), |_| Vec::new())
}

fn claims() -> Value {
    json!({ "sub": "alice", "iat": 0, "exp": 1000 })
}

async fn trusting(world: &Arc<World>, keys: &[Value], more: &[(&str, &str)]) -> Server {
    let file = file_with(&format!("\u{feff}{}\r\n", json!({ "keys": keys })));
    let url = format!("file:{}", file.path().display());
    let values = [
        (ENABLED, "OAUTHBEARER"),
        ("sasl.oauthbearer.jwks.endpoint.url", &*url),
        ("sasl.oauthbearer.allow.unverified.issuer", "true"),
        ("sasl.oauthbearer.allow.unverified.audience", "true"),
    ];
    world.server(&[&values, more].concat()).await.unwrap()
}

async fn unsecured(world: &Arc<World>, options: &str) -> Server {
    world
        .server(&[(ENABLED, "OAUTHBEARER"), UNSECURED, (JAAS, &format!("{OAUTH} {options};"))])
        .await
        .unwrap()
}

struct Edwards(Ed25519KeyPair);

impl Edwards {
    fn new() -> Edwards {
        Edwards(Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap())
    }

    fn jwk(&self) -> Value {
        json!({ "kty": "OKP", "crv": "Ed25519", "x": encode(self.0.public_key()) })
    }

    fn token(&self, claims: &Value) -> String {
        token("EdDSA", claims, |message| self.0.sign(message).as_ref().to_vec())
    }
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_key_verifies_what_it_is_published_for() {
    let (world, random) = (World::new(), SystemRandom::new());
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let by_rsa = |algorithm, padding: &'static dyn signature::RsaEncoding| {
        token(algorithm, &claims(), |message| {
            let mut signature = vec![0; rsa.public_modulus_len()];
            rsa.sign(padding, &random, message, &mut signature).unwrap();
            signature
        })
    };
    let (rs256, ps512) =
        (by_rsa("RS256", &signature::RSA_PKCS1_SHA256), by_rsa("PS512", &signature::RSA_PSS_SHA512));
    let modulus = rsa.public_key().modulus().big_endian_without_leading_zero().to_vec();
    let rsa_with =
        |field: &str, value: Value| json!({ "kty": "RSA", "n": encode(&modulus), "e": "AQAB", field: value });
    let curve = EcdsaKeyPair::generate(&signature::ECDSA_P384_SHA384_FIXED_SIGNING).unwrap();
    let es384 = token("ES384", &claims(), |message| curve.sign(&random, message).unwrap().as_ref().to_vec());
    let (x, y) = curve.public_key().as_ref()[1..].split_at(48);

    let cases = [
        (rsa_with("use", json!("sig")), &rs256, true),
        (rsa_with("key_ops", json!(["verify"])), &ps512, true),
        (rsa_with("alg", json!("RS256")), &rs256, true),
        (rsa_with("n", json!(encode([&[0], &modulus[..]].concat()))), &rs256, true),
        (json!({ "kty": "EC", "crv": "P-384", "x": encode(x), "y": encode(y) }), &es384, true),
        (json!({ "kty": "future" }), &Edwards::new().token(&claims()), true),
        (rsa_with("alg", json!("RS256")), &ps512, false),
        (rsa_with("alg", json!("RSA-OAEP")), &rs256, false),
        (rsa_with("use", json!("enc")), &rs256, false),
        (rsa_with("key_ops", json!(["encrypt"])), &rs256, false),
        (rsa_with("use", json!("sig")), &es384, false),
    ];
    for (key, token, is_accepted) in cases {
        let server = trusting(&world, &[key.clone(), Edwards::new().jwk()], &[]).await;
        assert_eq!(server.check_token(token).await.is_ok(), is_accepted, "{key} {token}");
    }
}

#[tokio::test]
async fn the_clock_may_be_off_by_the_skew() {
    let (world, key) = (World::new(), Edwards::new());
    let server = trusting(&world, &[key.jwk()], &[]).await;
    let token = key.token(&json!({ "sub": "alice", "iat": 100, "nbf": 100, "exp": 200.5 }));
    let cases = [(69, None), (70, Some(200_500)), (200, Some(200_500)), (230, Some(230_500)), (231, None)];
    for (now, expiry) in cases {
        world.set_time(now);
        assert_eq!(
            server.check_token(&token).await.ok().and_then(|login| login.expires_at_ms),
            expiry,
            "at {now}"
        );
    }
}

#[tokio::test]
async fn a_waiver_does_not_switch_off_an_expected_value() {
    let (world, key) = (World::new(), Edwards::new());
    for expected in ["sasl.oauthbearer.expected.issuer", "sasl.oauthbearer.expected.audience"] {
        let server = trusting(&world, &[key.jwk()], &[(expected, "ours")]).await;
        server.check_token(&key.token(&claims())).await.unwrap_err();
    }
}

#[tokio::test]
async fn development_tokens_work_only_where_they_are_asked_for() {
    let world = World::new();
    let line = format!(
        "{OAUTH} unsecuredLoginPrincipalClaimName=who unsecuredLoginStringClaim_who=alice \
         unsecuredLoginListClaim_scope=\"|read|write\" unsecuredLoginLifetimeSeconds=60 unsecuredLoginExtension_trace=1;"
    );
    let client = world.client("OAUTHBEARER", &[(JAAS, &line)]).unwrap();
    let needing =
        |scope| format!("unsecuredValidatorPrincipalClaimName=who unsecuredValidatorRequiredScope={scope}");

    let mut link = Link::to(&unsecured(&world, &needing("write")).await);
    client.log_in("broker", &mut link).await.unwrap();
    assert!(link.sent[0].ends_with(".\x01trace=1\x01\x01"), "{:?}", link.sent);
    let login = link.login.unwrap();
    assert_eq!((login.principal.name(), login.expires_at_ms), ("alice", Some(60_000)));

    let signed_only =
        trusting(&world, &[Edwards::new().jwk()], &[("sasl.oauthbearer.sub.claim.name", "who")]).await;
    for server in [unsecured(&world, &needing("admin")).await, signed_only] {
        let mut link = Link::to(&server);
        let error = client.log_in("broker", &mut link).await.unwrap_err();
        assert!(error.is_refusal() && error.to_string().contains("invalid_token"), "{error}");
        assert_eq!(link.sent[1..], ["\x01"]);
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires_and_outlasts_an_outage() {
    let world = World::new();
    let server = unsecured(&world, "").await;
    let next: Arc<Mutex<Option<String>>> = Arc::default();
    let offered = next.clone();
    let provider =
        TokenProvider::new(move || std::future::ready(offered.lock().clone().ok_or("it is down".into())));
    let client = Credentials::with_token_provider(&world.env(), &Properties::default(), provider).unwrap();
    // The time, what the provider has, and whose token is used.
    let story = [
        (0, Some(unsigned("first", 100)), Ok("first")),
        (79, Some(unsigned("second", 1086)), Ok("first")),
        (86, Some(unsigned("second", 1086)), Ok("second")),
        // The buffer of five minutes comes before four fifths of this lifetime.
        (785, Some(unsigned("third", 2000)), Ok("second")),
        (786, Some(unsigned("third", 2000)), Ok("third")),
        (1900, None, Ok("third")),
        (2000, None, Err("the token provider failed: it is down")),
        (2001, Some("two words".into()), Err("one word")),
        (2002, Some(unsigned("", 9000)), Err("invalid_token")),
        (2003, Some(unsigned("fourth", 9000)), Ok("fourth")),
    ];
    for (now, token, expected) in story {
        world.set_time(now);
        *next.lock() = token;
        match (log_in(&client, &server).await, expected) {
            (Ok(login), Ok(user)) => assert_eq!(login.principal.name(), user, "at {now}"),
            (Err(error), Err(text)) => assert!(error.to_string().contains(text), "at {now}: {error}"),
            (outcome, _) => panic!("at {now}: {outcome:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_issuer_holds_up_only_a_login_that_has_no_token() {
    let (world, calls) = (World::new(), AtomicUsize::new(0));
    let server = unsecured(&world, "").await;
    let provider = TokenProvider::new(move || {
        let call = calls.fetch_add(1, Ordering::SeqCst) + 1;
        async move {
            sleep(Duration::from_secs(30)).await;
            Ok(unsigned(&format!("call-{call}"), call as i64 * 100))
        }
    });
    let client = Credentials::with_token_provider(&world.env(), &Properties::default(), provider).unwrap();
    let user = async || log_in(&client, &server).await.unwrap().principal.name().to_owned();

    timeout(Duration::from_secs(5), client.log_in("broker", &mut Link::to(&server))).await.unwrap_err();
    assert_eq!(user().await, "call-1");
    world.set_time(90);
    assert_eq!([user().await, user().await], ["call-1", "call-1"]);
    sleep(Duration::from_secs(30)).await;
    assert_eq!(user().await, "call-2");
}

#[tokio::test]
async fn a_token_file_is_read_at_each_login() {
    let (world, file) = (World::new(), file_with(""));
    let server = unsecured(&world, "").await;
    let url = format!("file://{}", file.path().display());
    let client = world.client("OAUTHBEARER", &[("sasl.oauthbearer.token.endpoint.url", &url)]).unwrap();
    for user in ["alice", "bob"] {
        std::fs::write(&file, format!("\u{feff}{} \r\n", unsigned(user, 1000))).unwrap();
        assert_eq!(log_in(&client, &server).await.unwrap().principal.name(), user);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_changed_token_is_accepted(place: prop::sample::Index, replacement in "[A-Za-z0-9_.=é-]{0,2}") {
        let key = Edwards::new();
        let good = key.token(&claims());
        let mut changed = good.clone();
        let place = place.index(good.len());
        changed.replace_range(place..=place, &replacement);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let outcome = runtime.block_on(async { trusting(&World::new(), &[key.jwk()], &[]).await.check_token(&changed).await });
        prop_assert_eq!(outcome.is_ok(), changed == good);
    }
}
