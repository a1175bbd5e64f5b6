//! From a subject to a user. The expected texts are those that Java and Kafka give.

use kasen_tls::rules::{JavaRegex, MappingRules};
use proptest::prelude::*;
use rcgen::{DistinguishedName, DnType, DnValue};

use crate::certificates::{Cert, authority, changed, named};
use crate::{assert_verdict, properties, seeded, verdict};

#[test]
fn a_subject_is_spelled_as_java_spells_it() {
    let custom =
        |oid: &[u64], text: &str| (DnType::from_oid(oid), DnValue::Ia5String(text.try_into().unwrap()));
    let common = |text: &str| (DnType::CommonName, DnValue::from(text));
    let cases: &[(&[(DnType, DnValue)], &str)] = &[
        (
            &[
                (DnType::CountryName, DnValue::PrintableString("GB".try_into().unwrap())),
                (DnType::StateOrProvinceName, "Kent".into()),
                (DnType::LocalityName, "Deal".into()),
                (DnType::OrganizationName, "Acme, Inc.".into()),
                (DnType::OrganizationalUnitName, "R+D".into()),
                common("Jo Zoë"),
            ],
            r"CN=Jo Zoë,OU=R\+D,O=Acme\, Inc.,L=Deal,ST=Kent,C=GB",
        ),
        (&[common(r#"  a=b#<c>;"\ "#)], r#"CN=\ \ a\=b\#\<c\>\;\"\\\ "#),
        (&[common("admin\0.example")], r"CN=admin\00.example"),
        (
            &[common("a"), custom(&[1, 2, 840, 113549, 1, 9, 1], "a@b")],
            "1.2.840.113549.1.9.1=#1603614062,CN=a",
        ),
        (
            &[
                custom(&[0, 9, 2342, 19200300, 100, 1, 25], "org"),
                custom(&[0, 9, 2342, 19200300, 100, 1, 1], "u"),
            ],
            "UID=u,DC=org",
        ),
        (&[(DnType::CommonName, DnValue::BmpString("Zoë".try_into().unwrap()))], "CN=Zoë"),
    ];
    let root = Cert::self_signed(authority("root"));
    let server =
        properties(Some(&root.issue(named("host", &[]))), &[&root], &[("ssl.client.auth", "required")]);
    for &(parts, expected) in cases {
        let own = root.issue(changed(named("", &[]), |params| {
            params.distinguished_name = DistinguishedName::new();
            parts.iter().cloned().for_each(|(kind, value)| params.distinguished_name.push(kind, value));
        }));
        assert_verdict(
            expected,
            verdict(&server, &properties(Some(&own), &[&root], &[]), "host"),
            Ok(expected),
        );
    }
}

#[test]
fn the_first_rule_that_matches_the_whole_subject_applies() {
    let cases = [
        ("DEFAULT", "CN=a,O=b", Some("CN=a,O=b")),
        ("RULE:^CN=(.*?),OU=Apps.*$/$1/L , DEFAULT", "CN=Billing,OU=Apps,O=x", Some("billing")),
        ("RULE:^CN=(.*?),OU=Apps.*$/$1/L,\n DEFAULT,", "CN=Jo,OU=People", Some("CN=Jo,OU=People")),
        ("RULE:CN=a/x/,RULE:CN=(\\w+),O=(?<org>\\S+)/$1@${org}/U", "CN=a,O=é", Some("A@É")),
        ("RULE:CN=(a)/$1_x$10$2\\$1/", "CN=a", Some("a_xa0$2$1")),
        (r"RULE:CN=(.*)\/(\p{Alpha}+)\Q.*\E/$2\/$1/", "CN=host/kafka.*", Some("kafka/host")),
        (r"RULE:(?i)cn=([^,]+)\,o=\<\d{1,2}\>/$1/", "CN=Zoë,O=<12>", Some("Zoë")),
        ("RULE:CN=(a)|CN=(b)/$1$2/", "CN=b", Some("b")),
        ("RULE:.*/x/", "CN=a", Some("xx")),
        ("RULE:CN=(.{3}).*/$1/", "CN=Zoë Z", Some("Zoë")),
        ("RULE:CN=\\w+/x/", "CN=Zoë", None),
        ("RULE:CN=a|CN=b/x/", "CN=a,O=c", None),
    ];
    for (rules, subject, expected) in cases {
        assert_eq!(MappingRules::parse(rules).unwrap().apply(subject).as_deref(), expected, "{rules}");
    }
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    let cases = [
        ("default", "neither DEFAULT"),
        ("DEFAULT,RULE:a/b", "neither DEFAULT"),
        ("RULE:(a/b/", "unclosed group"),
        ("RULE:a)(b/c/", "unopened group"),
        ("RULE:(?!a).*/b/", "look-around"),
        ("RULE:a/$x/", "names no group"),
        ("RULE:a/${x}/", "names no group"),
    ];
    for (rules, part) in cases {
        let error = MappingRules::parse(rules).unwrap_err();
        assert!(error.contains(part), "{rules}: {error}");
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn replacing_each_match_by_itself_changes_nothing(
        pattern in r"(\\|\(|\)|\[|\]|\.|\*|\?|\||a|é|w|Q|E|b|\(\?i\)){0,6}",
        text in "[aAé ,]{0,6}",
    ) {
        if let Ok(regex) = JavaRegex::new(&pattern) {
            prop_assert_eq!(regex.replace(&text, &regex.replacement("$0").unwrap(), true), Some(text));
        }
    }
}
