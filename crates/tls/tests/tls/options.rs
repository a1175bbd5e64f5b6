//! Versions, cipher suites, and settings that are refused.

use crate::certificates::{Cert, named};
use crate::{Settings, assert_verdict, properties, setup_error, verdict};

#[test]
fn the_ends_need_a_version_and_a_suite_in_common() {
    const SUITES: &str = "ssl.cipher.suites";
    const VERSIONS: &str = "ssl.enabled.protocols";
    let (old, new) = ([(VERSIONS, "TLSv1.2, TLSv1.1,TLSv1")], [(VERSIONS, "TLSv1.3")]);
    let old_suite = [(SUITES, "TLS_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")];
    let cases: &[(Settings, Settings, bool)] = &[
        (&old, &[], true),
        (&new, &[], true),
        (&old, &new, false),
        (&new, &old, false),
        (&new, &[("ssl.protocol", "TLSv1.2")], false),
        (&old_suite, &[], true),
        (&old_suite, &new, false),
        (&[], &[(SUITES, "TLS_CHACHA20_POLY1305_SHA256")], true),
        (&[(SUITES, "TLS_AES_256_GCM_SHA384")], &[(SUITES, "TLS_AES_128_GCM_SHA256")], false),
    ];
    let own = Cert::self_signed(named("host", &[]));
    for &(server, client, agree) in cases {
        let outcome =
            verdict(&properties(Some(&own), &[], server), &properties(None, &[&own], client), "host");
        let expected = if agree { Ok("ANONYMOUS") } else { Err("cannot agree") };
        assert_verdict(&format!("{server:?} and {client:?}"), outcome, expected);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let own = Cert::self_signed(named("host", &[]));
    for setting in [
        ("ssl.enabled.protocols", "TLSv1.1"),
        ("ssl.enabled.protocols", "TLSv1.2,TLS1.3"),
        ("ssl.protocol", "TLSv1.1"),
        ("ssl.cipher.suites", "TLS_RSA_WITH_AES_128_CBC_SHA"),
        ("ssl.client.auth", "true"),
        ("ssl.endpoint.identification.algorithm", "ldaps"),
        ("ssl.principal.mapping.rules", "RULE:a"),
        ("ssl.allow.dn.changes", "yes"),
        ("ssl.keystore.type", "PKCS11"),
        ("ssl.engine.factory.class", "com.example.Engine"),
        ("ssl.provider", "BCFIPS"),
        ("ssl.crl.location", "revoked.pem"),
        ("enable.ssl.certificate.verification", "false"),
    ] {
        let error = setup_error(&properties(Some(&own), &[&own], &[setting]));
        assert!(error.contains(setting.0), "{setting:?}: {error}");
    }
}
