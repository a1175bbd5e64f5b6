//! Which certificates are accepted, from a server and from a client.

use std::sync::Arc;

use kasen_env::Env;
use kasen_tls::{Acceptor, Connector};
use rcgen::{CustomExtension, ExtendedKeyUsagePurpose, GeneralSubtree, NameConstraints, date_time_ymd};
use rustls::crypto::aws_lc_rs::{default_provider, sign::any_supported_type};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConnection, ServerConfig, ServerConnection};
use tokio::io::AsyncWriteExt;

use crate::certificates::{Cert, authority, changed, named};
use crate::{assert_verdict, block_on, properties, verdict};

const VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

#[test]
fn certificates_are_judged_alike_in_both_roles_and_versions() {
    let leaf = || named("host", &["host"]);
    let (root, impostor) = (Cert::self_signed(authority("root")), Cert::self_signed(authority("root")));
    let middle = root.issue(authority("middle"));
    let (lone, lone_authority) = (Cert::self_signed(leaf()), Cert::self_signed(authority("host")));
    let (issued, lone_user) = (root.issue(leaf()), Cert::self_signed(named("mallory", &[])));
    let expired = || changed(leaf(), |it| it.not_after = date_time_ymd(2001, 1, 1));
    let (lone_expired, early) =
        (Cert::self_signed(expired()), changed(leaf(), |it| it.not_before = date_time_ymd(4000, 1, 1)));
    let old_middle = root.issue(changed(authority("old"), |it| it.not_after = date_time_ymd(2001, 1, 1)));
    let for_mail = changed(authority("host"), |it| {
        it.extended_key_usages = vec![ExtendedKeyUsagePurpose::EmailProtection]
    });
    let mut unknown = CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0]);
    unknown.set_criticality(true);
    let strange = changed(authority("host"), |it| it.custom_extensions.push(unknown));
    let cases: &[(&str, &Cert, &Cert, Option<&str>)] = &[
        ("issued", &issued, &root, None),
        ("through an intermediate", &middle.issue(leaf()), &root, None),
        ("from a listed intermediate", &middle.issue(leaf()), &middle, None),
        ("listed without its issuer", &issued, &issued, None),
        ("self-signed and listed", &lone, &lone, None),
        ("self-signed, CA:TRUE and listed", &lone_authority, &lone_authority, None),
        ("CA:TRUE and issued", &root.issue(authority("host")), &root, None),
        ("version 1", &root.issue_version_1("host"), &root, None),
        ("self-signed and not listed", &lone, &root, Some("is not trusted")),
        (
            "same name, other key",
            &lone_authority,
            &Cert::self_signed(authority("host")),
            Some("is not trusted"),
        ),
        ("forged", &impostor.issue(leaf()), &root, Some("is not trusted")),
        ("forged version 1", &impostor.issue_version_1("host"), &root, Some("does not hold")),
        ("issued by a listed user", &lone_user.issue(leaf()), &lone_user, Some("is not an authority")),
        (
            "version 1 by a listed user",
            &lone_user.issue_version_1("host"),
            &lone_user,
            Some("is not an authority"),
        ),
        ("issued by a user", &root.issue(named("mallory", &[])).issue(leaf()), &root, Some("is not trusted")),
        (
            "issued by a version 1 user",
            &root.issue_version_1("mallory").issue(leaf()),
            &root,
            Some("is not trusted"),
        ),
        ("version 1 from an intermediate", &middle.issue_version_1("host"), &root, Some("an intermediate")),
        ("expired", &root.issue(expired()), &root, Some("\"CN=host\" expired on")),
        ("expired and listed", &lone_expired, &lone_expired, Some("expired on")),
        ("early", &root.issue(early), &root, Some("not valid before")),
        ("expired intermediate", &old_middle.issue(leaf()), &root, Some("authority that has expired")),
        ("for another purpose", &root.issue(for_mail), &root, Some("extended key usage")),
        ("unknown critical extension", &root.issue(strange), &root, Some("UnsupportedCriticalExtension")),
    ];
    for (&(case, shown, trusted, refusal), version) in
        cases.iter().flat_map(|case| VERSIONS.map(|it| (case, it)))
    {
        let settings = [("ssl.enabled.protocols", version), ("ssl.client.auth", "required")];
        let (judged, judge) =
            (properties(Some(shown), &[&root], &settings), properties(Some(&issued), &[trusted], &settings));
        let expected = refusal.map_or(Ok("CN=host"), Err);
        assert_verdict(&format!("server, {version}, {case}"), verdict(&judged, &judge, "host"), expected);
        let outcome = block_on(crate::meet(&judge, &judged, "host", 1 << 16));
        let outcome = outcome.server.map(|(_, name)| name.unwrap().name().to_owned());
        let outcome = outcome.map_err(|error| format!("{error} {}", error.is_refusal()));
        assert!(outcome.as_ref().err().is_none_or(|error| error.ends_with("true")), "{outcome:?}");
        assert_verdict(&format!("client, {version}, {case}"), outcome, expected);
    }
}

#[test]
fn a_certificate_without_its_key_proves_nothing() {
    let (own, thief) = (Cert::self_signed(named("host", &["host"])), rcgen::KeyPair::generate().unwrap());
    let key = any_supported_type(&PrivateKeyDer::Pkcs8(thief.serialize_der().into())).unwrap();
    let stolen = Arc::new(SingleCertAndKey::from(CertifiedKey::new(vec![own.der.clone().into()], key)));
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let config = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_cert_resolver(stolen));
    for version in VERSIONS {
        let settings = properties(None, &[&own], &[("ssl.enabled.protocols", version)]);
        let trusting = Connector::new(&settings, &Env::os()).unwrap().config();
        let mut client = ClientConnection::new(trusting.into(), "host".try_into().unwrap()).unwrap();
        let (mut server, mut hello, mut answer) =
            (ServerConnection::new(config.clone()).unwrap(), vec![], vec![]);
        client.write_tls(&mut hello).unwrap();
        server.read_tls(&mut &hello[..]).unwrap();
        server.process_new_packets().unwrap();
        server.write_tls(&mut answer).unwrap();
        client.read_tls(&mut &answer[..]).unwrap();
        assert_eq!(client.process_new_packets().unwrap_err(), rustls::CertificateError::BadSignature.into());
    }
}

#[test]
fn the_host_must_be_named() {
    let root = Cert::self_signed(authority("root"));
    let cases: &[(&str, &[&str], &str, bool)] = &[
        ("x", &["a.example", "b.example"], "B.Example.", true),
        ("x", &["*.example"], "kafka_1.example", true),
        ("x", &["*.example"], "a.b.example", false),
        ("x", &["*.example"], "example", false),
        ("x", &["10.0.0.1", "::1"], "[::1]", true),
        ("x", &["10.0.0.1"], "10.0.0.2", false),
        ("a.example", &[], "a.example", true),
        ("a.example", &["10.0.0.1"], "a.example", true),
        ("a.example", &["b.example"], "a.example", false),
        ("10.0.0.1", &[], "10.0.0.1", false),
    ];
    let unchecked = properties(None, &[&root], &[("ssl.endpoint.identification.algorithm", "")]);
    for &(common_name, hosts, host, is_named) in cases {
        let server = properties(Some(&root.issue(named(common_name, hosts))), &[], &[]);
        let expected = if is_named { Ok("ANONYMOUS") } else { Err("subject alternative names") };
        assert_verdict(host, verdict(&server, &properties(None, &[&root], &[]), host), expected);
        assert_verdict(host, verdict(&server, &unchecked, host), Ok("ANONYMOUS"));
    }
    let stranger = properties(Some(&Cert::self_signed(named("x", &["x"]))), &[], &[]);
    assert_verdict("only the name is unchecked", verdict(&stranger, &unchecked, "x"), Err("is not trusted"));
    assert_verdict(
        "system",
        verdict(&stranger, &properties(None, &[], &[]), "x"),
        Err("ssl.truststore.location"),
    );
}

#[test]
fn an_authority_cannot_leave_the_names_it_is_limited_to() {
    let limited = || {
        let permitted_subtrees = vec![GeneralSubtree::DnsName("team.example".into())];
        let limits = NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() };
        changed(authority("team"), |it| it.name_constraints = Some(limits))
    };
    let root = Cert::self_signed(authority("root"));
    let (limited_root, limited_middle) = (Cert::self_signed(limited()), root.issue(limited()));
    for (issuer, trusted) in [(&limited_root, &limited_root), (&limited_middle, &root)] {
        let check = |own: Cert, host| {
            verdict(&properties(Some(&own), &[], &[]), &properties(None, &[trusted], &[]), host)
        };
        assert_verdict(
            "within",
            check(issuer.issue(named("x", &["a.team.example"])), "a.team.example"),
            Ok("ANONYMOUS"),
        );
        let mut as_authority = named("x", &["bank.example"]);
        as_authority.is_ca = authority("x").is_ca;
        let outside = [named("x", &["bank.example"]), named("bank.example", &[]), as_authority];
        for own in
            outside.map(|it| issuer.issue(it)).into_iter().chain([issuer.issue_version_1("bank.example")])
        {
            assert_verdict("outside", check(own, "bank.example"), Err("the certificate of"));
        }
    }
}

#[test]
fn a_peer_that_leaves_is_told_from_one_that_speaks_plaintext() {
    let acceptor =
        Acceptor::new(&properties(Some(&Cert::self_signed(named("x", &[]))), &[], &[]), &Env::os()).unwrap();
    for (sent, is_hangup) in
        [(&b""[..], true), (b"\0\0\0\x0a\0\x12\0\0\0\0\0\0\0\0", false), (b"GET / HTTP/1.1\r\n", false)]
    {
        let error = block_on(async {
            let (mut near, far) = tokio::io::duplex(1024);
            near.write_all(sent).await.unwrap();
            drop(near);
            acceptor.accept(Box::new(far)).await.err().unwrap()
        });
        assert_eq!((error.is_hangup(), error.is_refusal()), (is_hangup, false), "{error}");
        assert!(error.to_string().contains("security.protocol"), "{error}");
    }
}
