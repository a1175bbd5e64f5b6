//! Logging in from a browser.

use super::*;
use crate::security::node_with;

const SESSION: &str = "/api/v1/session";

fn cookie_of(node: &Node, user: &str, password: &str) -> String {
    let answer = post(SESSION, json!({ "user": user, "password": password })).on(node);
    let header = answer.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).expect(&answer.body);
    assert_mentions(header, &["HttpOnly", "SameSite=Strict"]);
    assert!(!header.contains(password));
    header.split(';').next().unwrap().to_owned()
}

fn who(node: &Node, cookie: &str) -> web::Answer {
    get("/api/v1/whoami").with("cookie", format!("other=1; {cookie}")).with("x-kasen-console", "1").on(node)
}

#[test]
fn a_cookie_stands_for_a_password_until_the_logout() {
    let node = node_with(&[]);
    let refused = who(&node, "");
    assert!(refused.status == 401 && !refused.head.contains("www-authenticate"), "{}", refused.head);
    assert_eq!(post(SESSION, json!({ "user": "alice", "password": "wrong" })).on(&node).status, 401);
    assert_eq!(post(SESSION, json!({ "user": "alice" })).on(&node).status, 400);
    let login = post(SESSION, json!({ "user": "alice", "password": "alice-secret" }));
    assert_eq!(login.with("origin", "http://elsewhere.invalid").on(&node).status, 403);

    let [alice, bob] = ["alice", "bob"].map(|user| cookie_of(&node, user, &format!("{user}-secret")));
    let known = who(&node, &alice).json();
    assert_eq!([&known["principal"], &known["has_session"]], [&json!("User:alice"), &json!(true)]);
    assert_eq!(get("/api/v1/overview").with("cookie", &*alice).on(&node).status, 403);
    assert_eq!(who(&node, &format!("{}={}", alice.split('=').next().unwrap(), "A".repeat(43))).status, 401);

    assert_mentions(&delete(SESSION).with("cookie", &*alice).on(&node).head, &["Max-Age=0"]);
    assert_eq!([&alice, &bob].map(|cookie| who(&node, cookie).status), [401, 200]);
    let alices = Vec::from_iter((0..21).map(|_| cookie_of(&node, "alice", "alice-secret")));
    assert_eq!([&alices[0], &alices[1], &bob].map(|cookie| who(&node, cookie).status), [401, 200, 200]);
    assert_eq!(post(SESSION, json!({ "token": "t" })).on(&Node::start()).status, 400);
}

#[test]
fn a_session_ends_with_its_user() {
    use kasen_wire::messages::AlterUserScramCredentialsRequest;
    use kasen_wire::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
    let node = node_with(&[
        ("listener.name.plaintext.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256"),
        ("sasl.scram.initial.users", "SCRAM-SHA-256=[name=dave,password=dave-secret]"),
    ]);
    let cookie = cookie_of(&node, "dave", "dave-secret");
    assert_eq!(who(&node, &cookie).status, 200);
    let deletions = vec![ScramCredentialDeletion { name: "dave".into(), mechanism: 1 }];
    crate::security::log_in(&node.address(), "admin")
        .call(0, &AlterUserScramCredentialsRequest { deletions, upsertions: Vec::new() });
    assert_eq!(who(&node, &cookie).status, 401);
}
