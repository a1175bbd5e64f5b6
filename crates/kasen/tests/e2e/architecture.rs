//! The arrows between crates point one way, and only the binary joins the broker to its clients.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

/// In each list a crate may use only those before it.
const COMMON_GROUND: &[&str] =
    &["env", "wire", "properties", "settings", "net", "tls", "sasl", "http", "store", "client", "service"];
const BROKER_SIDE: &[&str] =
    &["acl", "log", "tier", "metadata", "replication", "coordinator", "mirror", "broker"];
const CLIENT_SIDE: &[&str] = &[
    "formats",
    "registry",
    "connect",
    "connectors",
    "streams",
    "sql",
    "queries",
    "inspect",
    "console",
    "cli",
    "bench",
];

/// Crates that must know less than their place above would let them, with all that they may use.
const NARROW: &[(&str, &[&str])] = &[
    ("wire", &[]),
    ("properties", &[]),
    ("settings", &["properties"]),
    ("net", &["env"]),
    ("tls", &["env", "wire"]),
    ("sasl", &["env", "wire", "tls"]),
    ("http", &["env", "wire", "settings", "tls"]),
    ("client", &["env", "wire", "properties", "net", "tls", "sasl"]),
    ("formats", &[]),
    ("streams", &["wire", "store", "client"]),
    ("inspect", &["client", "formats"]),
    ("service", &["wire", "http", "client"]),
    ("connectors", &["env", "tls", "store", "client", "formats", "connect"]),
    ("sql", &["wire", "formats", "streams"]),
    ("acl", &["wire"]),
    ("log", &["env", "wire"]),
    ("store", &["env"]),
    ("tier", &["env", "wire", "log", "store"]),
    ("metadata", &["env", "wire", "settings", "net", "acl"]),
    ("replication", &["env", "wire", "log"]),
    ("coordinator", &["wire"]),
];

fn may_use(user: &str, used: &str) -> bool {
    if let Some((_, allowed)) = NARROW.iter().find(|(name, _)| *name == user) {
        return allowed.contains(&used);
    }
    let side = if BROKER_SIDE.contains(&user) { BROKER_SIDE } else { CLIENT_SIDE };
    COMMON_GROUND.iter().chain(side).take_while(|name| **name != user).any(|name| *name == used)
}

fn short_name(package: &Value) -> Option<&str> {
    package["name"].as_str()?.strip_prefix("kasen-")
}

#[test]
fn crates_depend_only_on_what_lies_below_them() {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();

    let mut found = BTreeSet::new();
    for package in metadata["packages"].as_array().unwrap() {
        let is_product = package["manifest_path"].as_str().unwrap().rsplit('/').nth(2) == Some("crates");
        let Some(user) = short_name(package).filter(|_| is_product) else { continue };
        found.insert(user);
        let shipped = package["dependencies"].as_array().unwrap().iter().filter(|used| used["kind"] != "dev");
        for used in shipped.filter_map(short_name) {
            assert!(may_use(user, used), "kasen-{user} must not depend on kasen-{used}");
        }
    }
    let placed = BTreeSet::from_iter([COMMON_GROUND, BROKER_SIDE, CLIENT_SIDE].concat());
    assert_eq!(found, placed, "every crate needs a place in this test");
}

#[test]
fn the_rule_forbids_arrows_up_and_across() {
    for (user, used) in [
        ("log", "broker"),
        ("broker", "cli"),
        ("cli", "log"),
        ("env", "wire"),
        ("log", "net"),
        ("tier", "metadata"),
        ("replication", "tier"),
        ("store", "wire"),
        ("streams", "log"),
    ] {
        assert!(!may_use(user, used), "{user} -> {used}");
    }
}
