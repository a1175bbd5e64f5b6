use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::client::Client;
use super::server::Exchange;
use super::*;
use crate::{Step, gs2};

const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

struct OneUser(ScramCredential);

impl ScramUsers for OneUser {
    fn credential(&self, user: &str, _: ScramMechanism) -> Option<ScramCredential> {
        (user == "user").then(|| self.0.clone())
    }

    fn sample(&self, _: ScramMechanism, _: usize) -> Vec<ScramCredential> {
        vec![self.0.clone()]
    }

    fn decoy_key(&self) -> [u8; 16] {
        [7; 16]
    }
}

fn client(mechanism: ScramMechanism) -> Client {
    Client::new(&Env::os(), mechanism, "user".into(), "pencil".into())
}

/// The first is the example of RFC 7677. The second has the same inputs, and was worked out with Python.
#[tokio::test]
async fn both_sides_follow_known_transcripts() {
    let cases = [
        (
            ScramMechanism::Sha256,
            "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=",
            "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=",
        ),
        (
            ScramMechanism::Sha512,
            "gMGXRcevScNtxZ6/8lQYpGtnsNAc3mGcmNomv+xnoOMw+3R2xNJdMNnzMlTN8PPC6wdp6dybEmDYXYTxwnYPJQ==",
            "ZQnYEgWQMFmmsM8aQMF0nDDCy/AgCzkwk8CmMZYcMg0vSVlKDanekLtifDSeVGT4+5ZxXnJq199RVG2rR7N7Zw==",
        ),
    ];
    for (mechanism, proof, verifier) in cases {
        let salt = BASE64_STANDARD.decode(SALT).unwrap();
        let stored = credential(mechanism, &salt, 4096, &salt_password(mechanism, "pencil", &salt, 4096));
        let mut server = Exchange::with_nonce(mechanism, Arc::new(OneUser(stored)), SERVER_NONCE.into());
        let client = client(mechanism);

        let first = client.first_message(CLIENT_NONCE);
        assert_eq!(first, format!("n,,n=user,r={CLIENT_NONCE}"));
        let Ok(Step::Challenge(challenge)) = server.step(first.as_bytes()) else { panic!("no challenge") };
        assert_eq!(challenge, format!("r={CLIENT_NONCE}{SERVER_NONCE},s={SALT},i=4096").as_bytes());
        let (answer, expected) = client.answer(CLIENT_NONCE, &challenge).await.unwrap();
        assert_eq!(answer, format!("c=biws,r={CLIENT_NONCE}{SERVER_NONCE},p={proof}"));
        assert_eq!(expected, format!("v={verifier}"));
        let Ok(Step::Done { reply, login }) = server.step(answer.as_bytes()) else { panic!("no login") };
        assert_eq!((reply.unwrap(), login.principal.as_str()), (expected.into_bytes(), "User:user"));
    }
}

#[tokio::test]
async fn a_client_answers_no_dubious_challenge() {
    let cases = [
        ("r=ownmore,s=AAAA,i=4095", "4095 iterations"),
        ("r=ownmore,s=AAAA,i=1000001", "1000001 iterations"),
        ("r=own,s=AAAA,i=4096", "nonce"),
        ("r=other,s=AAAA,i=4096", "nonce"),
        ("m=needed,r=ownmore,s=AAAA,i=4096", "malformed"),
        ("r=ownmore,s=!,i=4096", "malformed"),
        ("", "malformed"),
    ];
    for (challenge, expected) in cases {
        let error = client(ScramMechanism::Sha256).answer("own", challenge.as_bytes()).await.unwrap_err();
        assert!(error.is_refusal() && error.to_string().contains(expected), "{challenge}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_name_survives_escaping(name in r"([^\x00]|[=,]|=2C|=3D|2C|3D){1,12}") {
        let escaped = gs2::escape(&name);
        prop_assert!(!escaped.contains(','));
        prop_assert_eq!(gs2::unescape(&escaped), Some(name));
    }

    #[test]
    fn salts_are_numbers_in_base_36(number: u128) {
        let mut bytes = [0xfc; 17];
        bytes[1..].copy_from_slice(&number.to_be_bytes());
        prop_assert_eq!(u128::from_str_radix(&base36(bytes), 36), Ok(number));
    }
}
