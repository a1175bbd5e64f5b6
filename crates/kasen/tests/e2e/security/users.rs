//! SCRAM users: managing them, the first ones, and those that nodes log in as.

use std::io;
use std::os::unix::fs::PermissionsExt;

use kasen_sasl::{Credentials, Transport, scram};
use kasen_wire::access::ScramMechanism::{self, Sha256, Sha512};
use kasen_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kasen_wire::messages::describe_user_scram_credentials_request::UserName;
use kasen_wire::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};
use kasen_wire::{ErrorCode, Request};

use super::{AUTHORIZER, PLAIN_USERS};
use crate::harness::*;

const INITIAL_USERS: &str = "sasl.scram.initial.users";

impl Transport for Connection {
    async fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.try_call(version, request)
    }
}

pub fn log_in(address: &str, user: &str, password: &str) -> io::Result<Connection> {
    let values = [("sasl.username", user), ("sasl.password", password)].into_iter().collect();
    let credentials = Credentials::new(&kasen_env::Env::os(), Sha256.name(), &values).unwrap();
    let mut connection = Connection::try_open(address)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(credentials.log_in("127.0.0.1", &mut connection)).map_err(io::Error::other)?;
    Ok(connection)
}

#[track_caller]
fn admits(address: &str, user: &str, password: &str) -> bool {
    let refusal = log_in(address, user, password).err();
    refusal.inspect(|error| assert_mentions(&error.to_string(), &["refused the SCRAM"])).is_none()
}

fn upsertion(user: &str, mechanism: ScramMechanism, password: &str) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion {
        name: user.into(),
        mechanism: mechanism.code(),
        iterations: 4096,
        salt: "salt".into(),
        salted_password: scram::salt_password(mechanism, password, b"salt", 4096).into(),
    }
}

/// Deletes credentials of SCRAM-SHA-256.
fn alter(
    admin: &mut Connection,
    deleted: &[&str],
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Vec<ErrorCode> {
    let deletion = |name: &&str| ScramCredentialDeletion { name: name.to_string(), mechanism: Sha256.code() };
    let request =
        AlterUserScramCredentialsRequest { deletions: deleted.iter().map(deletion).collect(), upsertions };
    admin.call(0, &request).results.iter().map(|result| result.error_code).collect()
}

pub fn try_set_password(admin: &mut Connection, user: &str, password: &str) -> ErrorCode {
    alter(admin, &[], vec![upsertion(user, Sha256, password)])[0]
}

/// Each user with its mechanisms, or with an error.
pub fn describe(admin: &mut Connection, names: &[&str]) -> Vec<String> {
    let users = Some(names.iter().map(|&name| UserName { name: name.into() }).collect());
    let results = admin.call(0, &DescribeUserScramCredentialsRequest { users }).results.into_iter();
    let lines = results.map(|it| match it.error_code {
        ErrorCode::NONE => {
            let infos = it.credential_infos.iter().map(|info| (info.mechanism, info.iterations));
            format!("{} {:?}", it.user, Vec::from_iter(infos))
        }
        code => format!("{} {}", it.user, code.name()),
    });
    lines.collect()
}

const SCRAM_ONLY: &[(&str, &str)] = &[
    ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"),
    ("inter.broker.listener.name", "PLAINTEXT"),
    ("sasl.enabled.mechanisms", "SCRAM-SHA-256"),
    ("sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-256"),
    ("sasl.mechanism.controller.protocol", "SCRAM-SHA-256"),
    ("connection.failed.authentication.delay.ms", "0"),
    (INITIAL_USERS, "SCRAM-SHA-256=[name=admin,password=first],SCRAM-SHA-256=[name=blue,password=blue]"),
    AUTHORIZER,
    ("super.users", "User:admin;User:blue;User:green"),
];

#[test]
fn a_user_logs_in_from_its_creation_until_its_password_changes_or_it_is_deleted() {
    let mut node = Node::with(SCRAM_ONLY);
    let address = node.address();
    let mut admin = log_in(&address, "admin", "first").unwrap();
    assert!(!admits(&address, "alice", "one"));
    for (password, other) in [("one", "two"), ("two", "one")] {
        assert_eq!(try_set_password(&mut admin, "alice", password), ErrorCode::NONE);
        assert!(admits(&address, "alice", password) && !admits(&address, "alice", other));
    }
    node.kill();
    node.restart();
    assert!(admits(&address, "alice", "two"));
    let mut admin = log_in(&address, "admin", "first").unwrap();
    assert_eq!(alter(&mut admin, &["alice"], vec![]), [ErrorCode::NONE]);
    assert!(!admits(&address, "alice", "two"));
}

#[test]
fn each_user_has_its_own_result() {
    let node = Node::start();
    let mut admin = node.connect();
    let good = upsertion("alice", Sha256, "secret");
    let like = |name: &str, change: fn(&mut ScramCredentialUpsertion)| {
        let mut upsertion = ScramCredentialUpsertion { name: name.into(), ..good.clone() };
        change(&mut upsertion);
        upsertion
    };
    let unacceptable = ErrorCode::UNACCEPTABLE_CREDENTIAL;
    let (upsertions, mut expected): (Vec<_>, Vec<_>) = [
        (good.clone(), ErrorCode::NONE),
        (like("", |_| {}), unacceptable),
        (like(&"long".repeat(251), |_| {}), unacceptable),
        (like("few", |it| it.iterations = 4095), unacceptable),
        (like("many", |it| it.iterations = 16_385), unacceptable),
        (like("salty", |it| it.salt = vec![1; 257].into()), unacceptable),
        (like("open", |it| it.salted_password.clear()), unacceptable),
        (like("odd", |it| it.mechanism = 3), ErrorCode::UNSUPPORTED_SASL_MECHANISM),
        (like("twice", |_| {}), ErrorCode::DUPLICATE_RESOURCE),
    ]
    .into_iter()
    .unzip();
    expected.insert(0, ErrorCode::RESOURCE_NOT_FOUND);
    assert_eq!(alter(&mut admin, &["absent"], [upsertions, vec![like("twice", |_| {})]].concat()), expected);

    assert_eq!(alter(&mut admin, &[], vec![upsertion("alice", Sha512, "secret")]), [ErrorCode::NONE]);
    assert_eq!(describe(&mut admin, &[]), ["alice [(1, 4096), (2, 4096)]"]);
    assert_eq!(
        describe(&mut admin, &["alice", "few", "alice"]),
        ["alice DUPLICATE_RESOURCE", "few RESOURCE_NOT_FOUND"]
    );
}

#[test]
fn the_initial_users_are_stored_once_and_where_only_the_owner_can_read() {
    let mut node = Node::with(&[(INITIAL_USERS, "SCRAM-SHA-256=[name=admin,password=first]")]);
    assert_eq!(alter(&mut node.connect(), &["admin"], vec![]), [ErrorCode::NONE]);
    let journal = node.metadata_dir().join("__cluster_metadata/quorum.journal");
    let modes =
        || journal.ancestors().take(2).map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert!(modes().eq([0o600, 0o700]));

    // As an earlier release or a restored backup leaves it.
    std::fs::set_permissions(&journal, PermissionsExt::from_mode(0o644)).unwrap();
    node.restart();
    assert!(modes().eq([0o600, 0o700]));
    assert_eq!(describe(&mut node.connect(), &[]), [""; 0]);

    node.set(INITIAL_USERS, "SCRAM-SHA-256=[name=admin,pasword=hunter2]");
    let refusal = node.restart_fails();
    assert_mentions(&refusal, &[INITIAL_USERS, "entry 1"]);
    assert!(!refusal.contains("hunter2"), "{refusal}");
}

/// Each password is its user's name. `others` are further options for the controller listener.
fn log_in_as(node: &mut Node, user: &str, others: &str) {
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule required";
    for (listener, others) in [("plaintext", ""), ("controller", others)] {
        let line = format!("{module} username={user} password={user} {others};");
        node.set(&format!("listener.name.{listener}.scram-sha-256.sasl.jaas.config"), &line);
    }
}

fn three_nodes() -> Cluster {
    let builder = Cluster::builder().combined(&[1, 2, 3]).set_all(SCRAM_ONLY);
    let mut cluster = builder.opener(|address| log_in(address, "admin", "first")).build();
    (1..=3).for_each(|id| log_in_as(&mut cluster[id], "blue", ""));
    cluster.restart_all(&[1, 2, 3]);
    cluster
}

#[test]
fn nodes_move_to_another_login_one_at_a_time_and_an_empty_one_can_join() {
    let mut cluster = three_nodes();
    cluster.create_topic("events", &[&[1, 2, 3]], &[]);
    assert_eq!(try_set_password(&mut cluster.connect(), "green", "green"), ErrorCode::NONE);
    for id in cluster.ids() {
        log_in_as(&mut cluster[id], "green", "user_blue=blue");
        cluster.restart(id);
        cluster.produce("events", 0, &["rolled"]);
        cluster.wait_for_isr("events", 0, &[1, 2, 3]);
    }
    assert_eq!(alter(&mut cluster[1].connect(), &["blue"], vec![]), [ErrorCode::NONE]);
    assert!(!admits(&cluster[1].address(), "blue", "blue"));

    log_in_as(&mut cluster[1], "green", "");
    cluster.wipe(1);
    cluster.restart(1);
    assert!(!admits(&cluster[1].controller_address(), "blue", "blue"));
    cluster.wait_for_same_logs("events", 0);
}

#[test]
fn a_cluster_whose_users_were_all_deleted_starts_and_can_be_given_one() {
    let mut cluster = three_nodes();
    assert_eq!(alter(&mut cluster.connect(), &["admin", "blue"], vec![]), [ErrorCode::NONE; 2]);
    (1..=3).for_each(|id| cluster.kill(id));
    let (clients, controllers) = (cluster[2].address(), cluster[2].controller_address());
    cluster.spawn(2);
    eventually("a lone voter takes the nodes' login", || log_in(&controllers, "blue", "blue").is_ok());
    assert!(!admits(&controllers, "admin", "first"), "the initial user is back");

    cluster.restart_all(&[1, 3]);
    cluster[2].wait_until_ready();
    assert!(!admits(&clients, "admin", "first") && !admits(&controllers, "admin", "first"));
    assert!(!admits(&clients, "blue", "blue"));

    cluster[2].set("sasl.enabled.mechanisms", "SCRAM-SHA-256,PLAIN");
    for listener in ["plaintext", "controller"] {
        cluster[2].set(&format!("listener.name.{listener}.plain.sasl.jaas.config"), PLAIN_USERS);
    }
    cluster.restart(2);
    let mut rescuer = super::log_in(&clients, "admin");
    assert_eq!(try_set_password(&mut rescuer, "admin", "second"), ErrorCode::NONE);
    assert!(admits(&clients, "admin", "second"));
}

/// The salt and iterations in a challenge, or the message of a refusal.
fn challenge(address: &str, user: &str, nonce: &str) -> String {
    let mut connection = Connection::open(address);
    connection.call(1, &SaslHandshakeRequest { mechanism: Sha256.name().into() });
    let response =
        connection.call(2, &SaslAuthenticateRequest { auth_bytes: format!("n,,n={user},r={nonce}").into() });
    match String::from_utf8_lossy(&response.auth_bytes).split_once(",s=") {
        Some((_, salt)) => salt.into(),
        None => response.error_message.unwrap(),
    }
}

#[test]
fn no_two_controllers_differ_in_a_way_that_shows_which_names_are_real() {
    let cluster = three_nodes();
    for user in ["blue", "admin", "ghost"] {
        let [first, second] = [1, 2].map(|id| challenge(&cluster[id].controller_address(), user, "nonce"));
        assert!(first == second && first.ends_with(",i=4096"), "{user}: {first}, {second}");
    }
}

#[test]
fn a_huge_scram_message_is_refused() {
    let node = Node::with(SCRAM_ONLY);
    assert_mentions(&challenge(&node.address(), "admin", &"x".repeat(8000)), &[",i=4096"]);
    assert_mentions(&challenge(&node.address(), "admin", &"x".repeat(8200)), &["8 KiB"]);
}

#[test]
fn users_in_a_jaas_line_are_refused_on_a_listener_for_clients() {
    let mut node = Node::prepare(SCRAM_ONLY);
    let line = "org.apache.kafka.common.security.scram.ScramLoginModule required user_alice=secret;";
    node.set("listener.name.plaintext.scram-sha-256.sasl.jaas.config", line);
    assert_mentions(&node.restart_fails(), &["user_NAME", INITIAL_USERS]);
}
