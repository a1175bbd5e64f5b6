//! Certificates change while the node runs.

use std::fs;

use kasen_wire::ErrorCode;
use rcgen::ExtendedKeyUsagePurpose::ServerAuth;

use super::{PASSWORD, node, refusal, try_use};
use crate::configs::{SET, alteration};
use crate::harness::*;

const LOCATION: &str = "listener.name.plaintext.ssl.keystore.location";

fn presents(node: &Node, tls: &Tls, expected: &Issued) -> bool {
    try_use(node, tls)
        .is_ok_and(|connection| connection.stream.server_certificate() == expected.certificate_der)
}

/// The error's text, if there is one.
fn alter(node: &Node, tls: &Tls, settings: &[(&str, &str)]) -> Attempt<()> {
    let changes = Vec::from_iter(settings.iter().map(|&(key, value)| (key, SET, Some(value))));
    let answer = try_use(node, tls)?.call(1, &alteration(&[((4, "1"), &changes)])).responses.remove(0);
    if answer.error_code == ErrorCode::NONE { Ok(()) } else { Err(answer.error_message.unwrap()) }
}

#[test]
fn a_renewed_file_is_picked_up_and_open_connections_go_on() {
    let ca = Authority::new();
    let (first, second, tls) = (ca.issue("CN=node"), ca.issue("CN=node"), ca.client(None));
    let node = node(&ca, &first, &[]);
    let mut open = try_use(&node, &tls).unwrap();
    fs::rename(&second.keystore, &first.keystore).unwrap();
    eventually("the new certificate is shown", || presents(&node, &tls, &second));
    open.create_topic("events", 1, &[]);
}

#[test]
fn a_bad_file_keeps_the_old_certificate_until_a_good_one_comes() {
    let ca = Authority::new();
    let (first, second, tls) = (ca.issue("CN=node"), ca.issue("CN=node"), ca.client(None));
    let node = node(&ca, &first, &[]);
    let whole = fs::read(&second.keystore).unwrap();
    fs::write(&first.keystore, &whole[..whole.len() - 100]).unwrap();
    node.wait_for_log("END line");
    fs::remove_file(&first.keystore).unwrap();
    node.wait_for_log("cannot be read");
    fs::rename(ca.issue("CN=other").keystore, &first.keystore).unwrap();
    node.wait_for_log("ssl.allow.dn.changes");
    assert!(presents(&node, &tls, &first));

    fs::write(&first.keystore, whole).unwrap();
    eventually("the new certificate is shown", || presents(&node, &tls, &second));
}

#[test]
fn a_trust_store_gains_and_loses_an_authority() {
    let (ca, other) = (Authority::new(), Authority::new());
    let [own_pem, other_pem] = [&ca, &other].map(|it| fs::read_to_string(&it.truststore).unwrap());
    let store = ca.file(&own_pem);
    let node = node(
        &ca,
        &ca.issue("CN=node"),
        &[("ssl.truststore.location", &store), ("ssl.client.auth", "required")],
    );
    let guest = ca.client(Some(&other.issue("CN=guest")));
    refusal(&node, &guest);
    fs::write(&store, own_pem.clone() + &other_pem).unwrap();
    retry("the guest is let in", || try_use(&node, &guest));
    fs::write(&store, own_pem).unwrap();
    eventually("the guest is refused", || try_use(&node, &guest).is_err());
}

#[test]
fn an_admin_names_another_store_which_outlasts_a_restart() {
    let ca = Authority::new();
    let ([first, second, third], tls) = ([(); 3].map(|()| ca.issue("CN=node")), ca.client(None));
    let (mut node, path) = (node(&ca, &first, &[]), ca.file(second.pkcs12(PASSWORD)));
    let password = ("listener.name.plaintext.ssl.keystore.password", PASSWORD);
    alter(&node, &tls, &[(LOCATION, &path), password]).unwrap();
    eventually("the second certificate is shown", || presents(&node, &tls, &second));

    fs::write(&path, "").unwrap();
    assert_mentions(&alter(&node, &tls, &[(LOCATION, &path)]).unwrap_err(), &["is empty"]);
    alter(&node, &tls, &[("log.retention.ms", "1000000")]).unwrap();
    fs::write(&path, third.pkcs12(PASSWORD)).unwrap();
    alter(&node, &tls, &[(LOCATION, &path)]).unwrap();
    eventually("the third certificate is shown", || presents(&node, &tls, &third));

    node.restart();
    eventually("it is shown again", || presents(&node, &tls, &third));
    assert!(!node.logs().contains(PASSWORD));
}

#[test]
fn a_change_that_would_lock_someone_out_fails_unless_it_is_allowed() {
    let (ca, other) = (Authority::new(), Authority::new());
    let (first, tls) = (ca.issue("CN=node"), ca.client(None));
    let mut fewer_hosts = certificate_for("CN=node");
    fewer_hosts.subject_alt_names.remove(0);
    let (fewer_hosts, renamed) = (ca.sign(&fewer_hosts), ca.issue("CN=other"));
    let mut node = node(&ca, &first, &[]);
    for (path, cause) in [
        (&format!("{}.missing", first.keystore), "cannot be read"),
        (&ca.issue_expired("CN=node").keystore, "expired on"),
        (&other.issue("CN=node").keystore, "is not trusted"),
        (&renamed.keystore, "ssl.allow.dn.changes"),
        (&fewer_hosts.keystore, "ssl.allow.san.changes"),
    ] {
        assert_mentions(&alter(&node, &tls, &[(LOCATION, path)]).unwrap_err(), &["PLAINTEXT", cause]);
    }
    assert!(presents(&node, &tls, &first));

    node.set("ssl.allow.dn.changes", "true");
    node.set("ssl.allow.san.changes", "true");
    node.restart();
    for next in [renamed, fewer_hosts] {
        alter(&node, &tls, &[(LOCATION, &next.keystore)]).unwrap();
        eventually("the next certificate is shown", || presents(&node, &tls, &next));
    }
}

#[test]
fn a_renewal_must_suit_a_client_only_where_nodes_ask_each_other_for_one() {
    let ca = Authority::new();
    let mut for_servers = certificate_for("CN=node");
    for_servers.extended_key_usages = vec![ServerAuth];
    let (first, for_servers) = (ca.issue("CN=node"), ca.sign(&for_servers));
    let renew = |mode| {
        let node = node(&ca, &first, &[("ssl.client.auth", mode)]);
        alter(&node, &ca.client(Some(&first)), &[(LOCATION, &for_servers.keystore)])
    };
    renew("none").unwrap();
    for mode in ["requested", "required"] {
        assert_mentions(&renew(mode).unwrap_err(), &["add clientAuth"]);
    }
}

#[test]
fn nodes_call_each_other_with_the_renewed_certificates() {
    let (old, new) = (Authority::new(), Authority::new());
    let [old_pem, new_pem] = [&old, &new].map(|it| fs::read_to_string(&it.truststore).unwrap());
    let (own, renewed, store) = (old.issue("CN=node"), new.issue("CN=node"), old.file(&old_pem));
    let mut cluster = Cluster::builder()
        .controllers(&[1])
        .brokers(&[2])
        .set_all(&old.settings(Some(&own)))
        .set("ssl.truststore.location", &store)
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL")
        .set("ssl.client.auth", "required")
        .start();
    fs::rename(&renewed.keystore, &own.keystore).unwrap();
    fs::write(&store, new_pem).unwrap();
    cluster[2].wait_for_log("has reloaded its certificates");
    // The broker must connect anew, to a controller that never knew the old authority.
    cluster.restart(1);
    cluster.create_topic("events", &[&[2]], &[]);
}
