//! PLAIN and SCRAM.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SHA_256: &str = "SCRAM-SHA-256";
const ALICE: &str = "SCRAM-SHA-256=[name=alice,password=secret]";

async fn start(users: &str) -> (Arc<World>, Server) {
    let world = World::new();
    world.add_users(users);
    let line = format!("{PLAIN} user_paul=plain user_nobody=\"\";");
    let server =
        world.server(&[(ENABLED, "PLAIN,SCRAM-SHA-256, SCRAM-SHA-512"), (JAAS, &line)]).await.unwrap();
    (world, server)
}

fn client(world: &Arc<World>, mechanism: &str, user: &str, password: &str) -> Credentials {
    world.client(mechanism, &[("sasl.username", user), ("sasl.password", password)]).unwrap()
}

/// The salt and the iterations that a stranger is told.
async fn shown(server: &Server, user: &str) -> (Vec<u8>, u32) {
    let step = server.begin(SHA_256).unwrap().step(format!("n,,n={user},r=abc").as_bytes()).await;
    let Ok(Step::Challenge(challenge)) = step else { panic!("{step:?}") };
    let challenge = String::from_utf8(challenge).unwrap();
    let (salt, iterations) = challenge.split_once(",s=").unwrap().1.split_once(",i=").unwrap();
    (BASE64_STANDARD.decode(salt).unwrap(), iterations.parse().unwrap())
}

#[tokio::test]
async fn names_and_passwords_are_taken_as_they_are() {
    // SASLprep would drop the soft hyphen, and make `IX` of the numeral.
    let (world, server) = start("SCRAM-SHA-512=[name=\"a,b=é\",password=\"\u{ad}Ⅸ, ]\"]").await;
    let attempt = |password| client(&world, "SCRAM-SHA-512", "a,b=é", password);
    assert_eq!(log_in(&attempt("\u{ad}Ⅸ, ]"), &server).await.unwrap().principal.as_str(), "User:a,b=é");
    assert!(log_in(&attempt("IX, ]"), &server).await.unwrap_err().is_refusal());
}

#[tokio::test]
async fn a_client_salts_its_password_once_for_each_salt() {
    let (world, server) = start(ALICE).await;
    let alice = client(&world, SHA_256, "alice", "secret");
    for _ in 0..2 {
        for _ in 0..3 {
            log_in(&alice, &server).await.unwrap();
        }
        assert_eq!(world.take_jobs(), 1);
        world.add_users(ALICE);
    }
}

#[tokio::test]
async fn a_client_refuses_a_server_that_does_not_know_the_password() {
    let (world, server) = start(ALICE).await;
    let alice = client(&world, SHA_256, "alice", "secret");
    for tamper in [|reply: &mut Vec<u8>| reply[5] ^= 1, Vec::clear] {
        let error = alice.log_in("broker", &mut Link { tamper, ..Link::to(&server) }).await.unwrap_err();
        assert!(error.is_refusal() && error.to_string().contains("did not prove"), "{error}");
    }
}

#[tokio::test]
async fn a_client_is_told_which_mechanisms_there_are() {
    let world = World::new();
    let server = world.server(&[(ENABLED, SHA_256)]).await.unwrap();
    let error = log_in(&client(&world, "PLAIN", "paul", "plain"), &server).await.unwrap_err();
    assert!(error.is_refusal() && error.to_string().contains(SHA_256), "{error}");
}

#[tokio::test]
async fn decoys_are_stable_and_resemble_real_users() {
    let (world, server) = start("").await;
    let (usual, iterations) = shown(&server, "ghost").await;
    assert!(iterations == 4096 && usual.iter().all(u8::is_ascii_alphanumeric), "{usual:?}");

    let binary = BASE64_STANDARD.encode([200; 64]);
    world.add_users(&format!("SCRAM-SHA-256=[name=a,password=p,iterations=5000,salt={binary}]"));
    world.add_users("SCRAM-SHA-256=[name=b,password=p,iterations=8192]");
    let mut decoys = Vec::new();
    for number in 0..40 {
        decoys.push(shown(&server, &format!("ghost{number}")).await);
    }
    assert_eq!(BTreeSet::from_iter(&decoys).len(), 40);
    let shapes = decoys.iter().map(|(salt, iterations)| (salt.is_ascii(), salt.len() == 64, *iterations));
    assert_eq!(BTreeSet::from_iter(shapes), [(false, true, 5000), (true, false, 8192)].into());

    world.add_users("SCRAM-SHA-256=[name=c,password=p,iterations=8192]");
    let other_node = world.server(&[(ENABLED, SHA_256)]).await.unwrap();
    for (number, decoy) in decoys.iter().enumerate() {
        assert_eq!(&shown(&other_node, &format!("ghost{number}")).await, decoy);
    }
}

#[tokio::test]
async fn every_wrong_bare_password_costs_and_says_the_same() {
    let (world, server) = start(&format!("{ALICE},SCRAM-SHA-512=[name=bob,password=secret]")).await;
    server.check_password("alice", "secret").await.unwrap();
    world.take_jobs();
    let cases = [
        ("alice", "guess", "wrong password"),
        ("bob", "guess", "wrong password"),
        ("paul", "guess", "wrong password"),
        ("nobody", "", "wrong password"),
        ("ghost", "secret", "unknown user"),
    ];
    for (user, password, reason) in cases {
        let refusal = server.check_password(user, password).await.unwrap_err();
        assert_eq!(refusal.message, "Authentication failed: Invalid username or password");
        assert_eq!((&*refusal.reason, refusal.user.as_deref(), world.take_jobs()), (reason, Some(user), 2));
    }
}

#[tokio::test]
async fn a_bare_password_is_remembered_until_it_changes() {
    let (world, server) = start("SCRAM-SHA-512=[name=bob,password=old]").await;
    assert_eq!(server.check_password("paul", "plain").await.unwrap().principal.as_str(), "User:paul");
    for jobs in [2, 0, 0] {
        assert_eq!(server.check_password("bob", "old").await.unwrap().principal.as_str(), "User:bob");
        assert_eq!(world.take_jobs(), jobs);
    }
    world.add_users("SCRAM-SHA-512=[name=bob,password=new]");
    server.check_password("bob", "old").await.unwrap_err();
    server.check_password("bob", "new").await.unwrap();
    world.users.lock().clear();
    server.check_password("bob", "new").await.unwrap_err();
}

#[tokio::test]
async fn a_bare_password_needs_its_mechanism_enabled() {
    let (world, _) = start(ALICE).await;
    let server = world.server(&[(ENABLED, "SCRAM-SHA-512")]).await.unwrap();
    server.check_password("alice", "secret").await.unwrap_err();
}

#[tokio::test]
async fn an_exchange_allows_one_attempt() {
    let (_, server) = start("").await;
    let mut exchange = server.begin("PLAIN").unwrap();
    exchange.step(b"\0paul\0guess").await.unwrap_err();
    exchange.step(b"\0paul\0plain").await.unwrap_err();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_message_without_the_password_logs_in(
        mechanism in prop::sample::select(vec!["PLAIN", SHA_256]),
        messages in prop::collection::vec("(n,,n=alice,r=a)?(n,,|c=biws|,r=|,p=|a=|=|,|\0|paul|nobody|AAAA|.){0,8}", 30),
    ) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (_, server) = start(ALICE).await;
            for pair in messages.chunks(2) {
                let mut exchange = server.begin(mechanism).unwrap();
                for message in pair {
                    let step = exchange.step(message.as_bytes()).await;
                    assert!(!matches!(step, Ok(Step::Done { .. })), "{pair:?}");
                }
            }
        });
    }
}
