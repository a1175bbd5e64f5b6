//! The commands that call the HTTP API: how they reach a node, and what they show people.

use super::*;
use crate::security::tokens::issuer::Issuer;
use crate::security::{node_trusting, node_with};

fn at(node: &Node, arguments: &str) -> Command {
    let mut command = kasen();
    command.args(arguments.split(' ')).args(["--url", node.http_url().unwrap()]);
    command
}

#[track_caller]
fn text(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_node_that_cannot_do_it_is_reported() {
    let port = reserve_port();
    let url = format!("http://127.0.0.1:{}", port.number);
    for command in ["topic restore", "cluster balance", "cluster decommission 2"] {
        assert_fails(
            kasen().args(command.split(' ')).args(["--url", &url]).output().unwrap(),
            &[&url, "--url"],
        );
    }
    let node = Node::start();
    let cases: [(&str, &[&str]); 4] = [
        ("topic restore", &["remote.storage.url"]),
        ("cluster decommission 7", &["7"]),
        ("cluster decommission 1", &["--url", "--no-wait"]),
        ("cluster balance --unpin orders", &["orders"]),
    ];
    for (arguments, mentions) in cases {
        assert_fails(at(&node, arguments).output().unwrap(), mentions);
    }
    let elsewhere = format!("{}/elsewhere", node.http_url().unwrap());
    assert_fails(
        kasen().args(["topic", "restore", "--url", &elsewhere]).output().unwrap(),
        &["404", "--url"],
    );
}

#[test]
fn passwords_and_trust_come_from_the_command_config() {
    let authority = Authority::new();
    let own = authority.issue("CN=node");
    let settings = [
        ("http.listeners", "https://127.0.0.1:0"),
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512"),
        ("sasl.scram.initial.users", "SCRAM-SHA-512=[name=dave,password=a:b]"),
    ];
    let node = node_with(&[&authority.settings(Some(&own)), &settings[..]].concat());
    let shell = Shell { node, authority: Some(authority) };
    let plan = format!("cluster balance --dry-run --url {}", shell.node.http_url().unwrap());
    assert_mentions(&shell.text(&plan), &["Would make 0 moves"]);
    let by = |mechanism, user, password| shell.as_user(mechanism, user, password, &plan).output().unwrap();
    assert_fails(by("SCRAM-SHA-512", "dave", "a:b"), &["User:dave", "Describe on the cluster"]);
    assert_fails(by("PLAIN", "admin", "wrong"), &["refused the login", "--command-config"]);
    assert_fails(shell.unsecured(&plan).output().unwrap(), &["certificate"]);
}

#[test]
fn a_token_or_a_certificate_logs_in_too() {
    let denied = |node: &Node, config: String| {
        let mut command = at(node, "cluster balance");
        let output = command.arg("--command-config").arg(file_of(config.as_bytes()).path()).output();
        output.unwrap()
    };
    let issuer = Issuer::start();
    let lines = issuer.client_settings("erin").into_iter().map(|(key, value)| format!("{key}={value}\n"));
    let config =
        format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n{}", String::from_iter(lines));
    assert_fails(denied(&node_trusting(&issuer), config), &["User:erin", "Alter on the cluster"]);

    let authority = Authority::new();
    let (own, alice) = (authority.issue("CN=node"), authority.issue("CN=alice"));
    let settings = [
        ("listener.security.protocol.map", "PLAINTEXT:SSL"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("listener.name.plaintext.ssl.client.auth", "required"),
        ("http.listeners", "https://127.0.0.1:0"),
        crate::security::AUTHORIZER,
    ];
    let node = Node::with(&[&authority.settings(Some(&own)), &settings[..]].concat());
    let lines = authority.settings(Some(&alice)).into_iter().map(|(key, value)| format!("{key}={value}\n"));
    let config = format!("security.protocol=SSL\n{}", String::from_iter(lines));
    assert_fails(denied(&node, config), &["User:CN=alice", "Alter on the cluster"]);
}

#[test]
fn people_see_the_plan_the_progress_and_the_end() {
    let cluster = Cluster::builder().combined(&[1]).brokers(&[2]).set("auto.balance.enable", "false").start();
    cluster.create_topic("orders", &[&[1], &[1], &[1], &[1]], &[]);
    let run = |arguments: &str| text(&mut at(&cluster[1], arguments));
    assert_mentions(&run("cluster balance --dry-run"), &["Would make 0 moves", "4 partitions", "--unpin"]);
    assert_eq!(run("cluster balance --unpin orders"), "Unpinned 4 partitions\n");
    assert_mentions(
        &run("cluster balance --dry-run"),
        &["Would make 2 moves", "4 -> 2", "0 -> 2", "orders-"],
    );
    assert_mentions(&run("cluster balance"), &["Making 2 moves", "nothing left to move"]);

    let (mut screen, device) = terminal();
    let mut command = at(&cluster[1], "cluster decommission 2");
    assert_eq!(
        text(command.env("TERM", "xterm").stderr(device.try_clone().unwrap())),
        "Node 2 has left the cluster\n"
    );
    await_text(&mut screen, &mut Vec::new(), " left");
    cluster.wait_for_brokers(&[1]);
}
