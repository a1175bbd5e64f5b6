//! What needs no KDC. `cargo xtask interop logins` has the rest.

use kasen_env::Env;
use kasen_wire::access::Properties;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::acceptor::admit;
use super::gss::Gss;
use super::names::NameRules;
use super::settings::KerberosSettings;
use super::{Acceptor, Initiator};
use crate::SetupError;
use crate::jaas::{Jaas, Module};

fn rules(list: &str) -> Result<NameRules, SetupError> {
    let mut rules = NameRules::parse(list)?;
    rules.default_realm = Some("HOME.TEST".into());
    Ok(rules)
}

fn values(options: &str, others: &[(&str, &str)]) -> Properties {
    let line = format!("{} required {options};", Module::Kerberos.class());
    others.iter().copied().chain([("sasl.jaas.config", line.as_str())]).collect()
}

fn settings(values: &Properties) -> Result<KerberosSettings, SetupError> {
    KerberosSettings::read(values, Jaas::find(&Env::os(), values, Module::Kerberos)?.as_ref())
}

#[track_caller]
fn assert_says<T>(outcome: Result<T, impl ToString>, words: &str) {
    let message = outcome.err().unwrap_or_else(|| panic!("expected an error about {words:?}")).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn the_first_matching_rule_names_the_user() {
    let cases = [
        ("DEFAULT", "ada@HOME.TEST", Some("ada")),
        ("DEFAULT", "etl/host.test@HOME.TEST", Some("etl")),
        ("DEFAULT", "ada@AWAY.TEST", None),
        ("DEFAULT", "ada@home.test", None),
        ("DEFAULT", "a/b/c@HOME.TEST", None),
        ("DEFAULT", r"ada\@AWAY.TEST@HOME.TEST", None),
        ("RULE:[1:$1]", "ada@AWAY.TEST", Some("ada")),
        ("RULE:[1:$1]", "etl/host@AWAY.TEST", None),
        ("RULE:[2:$2-$1.$0]", "etl/host@AWAY", Some("host-etl.AWAY")),
        (r"RULE:[1:$1@$0](.*@AWAY\.TEST)s/@.*// , DEFAULT", "ada@AWAY.TEST", Some("ada")),
        (r"RULE:[1:$1@$0](.*@AWAY\.TEST)s/@.*//,DEFAULT", "bob@HOME.TEST", Some("bob")),
        // The pattern must match all of the name.
        (r"RULE:[1:$1@$0](.*@AWAY\.TEST)s/@.*//", "ada@AWAY.TEST.ELSEWHERE", None),
        ("RULE:[1:$1](a|ada)", "ada@R", Some("ada")),
        ("RULE:[1:$1](a|d)", "ad@R", None),
        ("RULE:[1:$1]s/a/o/", "banana@R", Some("bonana")),
        ("RULE:[1:$1]s/a/o/g", "banana@R", Some("bonono")),
        ("RULE:[1:$1]s/a/o/g/U", "banana@R", Some("BONONO")),
        ("RULE:[1:$1]s/x/y/L", "ADA@R", Some("ada")),
        ("RULE:[1:$1]/L", "ADA@R", Some("ada")),
        (r"RULE:[1:$1]s/(\w+)\.(\w+)/$2_$1/", "ada.king@R", Some("king_ada")),
        (r"RULE:[1:$1]s/a/\$/", "ada@R", Some("$da")),
        ("RULE:[1:$1](ada)s/.*/first/,RULE:[1:second]", "ada@R", Some("first")),
        // A rule that leaves a realm or a host in the name ends the search.
        ("RULE:[1:$1@$0],DEFAULT", "ada@HOME.TEST", None),
        ("RULE:[2:$1/$2],DEFAULT", "etl/host@HOME.TEST", None),
        ("RULE:[1:$1]s/.*//,DEFAULT", "ada@HOME.TEST", None),
    ];
    for (list, principal, user) in cases {
        assert_eq!(rules(list).unwrap().user_of(principal).ok().as_deref(), user, "{principal} by {list}");
    }
}

#[test]
fn default_matches_nobody_without_a_default_realm() {
    assert_says(NameRules::parse("DEFAULT").unwrap().user_of("ada@"), "nothing in");
}

#[test]
fn a_faulty_rule_is_refused_at_once() {
    let faulty = ["", "default", "DEFAULT/L", "DEFAULT,", "RULE:[:$1]", "RULE:[1:$1]/X", "RULE:[1:$1]s/a/b"];
    for list in faulty.into_iter().chain(["RULE:[1:$1](a{1,2})", "RULE:[1:$1]((a|b)c)"]) {
        assert_says(rules(list), "the form is wrong");
    }
    assert_says(rules("RULE:[1:$2]"), "a number from 0 to 1");
    assert_says(rules("RULE:[1:$x]"), "a number from 0 to 1");
    for list in ["RULE:[1:$1]([)", "RULE:[1:$1]s/(/b/", "RULE:[1:$1]s/a/$1/"] {
        assert_says(rules(list), "sasl.kerberos.principal.to.local.rules: in ");
    }
}

#[test]
fn a_client_acts_only_as_itself_and_without_a_layer() {
    let rules = rules("DEFAULT").unwrap();
    let admitted = |client, layer, acts_as: &str| {
        admit(&rules, client, &[&[layer, 0, 0, 0], acts_as.as_bytes()].concat())
    };
    let client = "etl/host@HOME.TEST";
    for itself in ["", client, "etl/host", "etl"] {
        assert_eq!(admitted(client, 1, itself).as_deref(), Ok("etl"));
    }
    for other in ["admin", "admin@HOME.TEST", "etl/host@AWAY.TEST", "ETL"] {
        assert_says(admitted(client, 1, other), "somebody else");
    }
    for layer in [0, 2, 3, 4] {
        assert_says(admitted(client, layer, ""), "security layer");
    }
    assert_says(admit(&rules, client, &[1, 0, 0]), "security layer");
    assert_says(admitted("WELLKNOWN/ANONYMOUS@HOME.TEST", 1, ""), "anonymous");
}

#[test]
fn a_jaas_line_names_the_keys_and_tickets() {
    let line =
        r#"useKeyTab=TRUE storeKey=true keyTab="file:/keys/a:b" principal="kafka/h@R" serviceName=kafka"#;
    let read = settings(&values(line, &[("sasl.kerberos.service.name", "kafka")])).unwrap();
    let keytab = read.keytab.unwrap();
    assert_eq!((keytab.principal.as_str(), keytab.file.as_c_str()), ("kafka/h@R", c"FILE:/keys/a:b"));
    assert_eq!((read.service.as_deref(), read.cache.is_some()), (Some("kafka"), false));

    let read = settings(&values(r#"useTicketCache=true ticketCache="/t" useKeyTab=false keyTab="/k""#, &[]))
        .unwrap();
    assert_eq!((read.cache.unwrap().name.as_deref(), read.keytab.is_some()), (Some(c"/t"), false));
    assert_eq!(settings(&Properties::default()).unwrap().cache.unwrap().name, None);
}

#[tokio::test]
async fn incomplete_settings_name_the_remedy() {
    let cases = [
        ("principal=ada", "add useKeyTab=true or useTicketCache=true"),
        (r#"keyTab="/k" principal=ada"#, "only with useKeyTab=true"),
        ("useKeyTab=true principal=ada", "needs the option keyTab"),
        (r#"useKeyTab=true keyTab="/k""#, "needs the option principal"),
        ("useKeyTab=yes", "true or false"),
        ("useTicketCache=true useFirstPass=true", "unknown"),
        ("useTicketCache=true serviceName=other", "remove one"),
    ];
    for (options, words) in cases {
        assert_says(settings(&values(options, &[("sasl.kerberos.service.name", "kafka")])), words);
    }
    let elsewhere = values("useTicketCache=true", &[("java.security.krb5.conf", "/absent/krb5.conf")]);
    assert_says(settings(&elsewhere), "set the environment variable KRB5_CONFIG");
    let (env, cached) = (Env::os(), values("useTicketCache=true", &[]));
    assert_says(Initiator::new(&env, &cached), "sasl.kerberos.service.name: ");
    assert_says(Acceptor::new(&env, &cached).await, "useKeyTab=true, keyTab and principal");
    assert_says(
        Acceptor::new(&env, &Properties::default()).await,
        "leave GSSAPI out of sasl.enabled.mechanisms",
    );
}

#[test]
fn a_missing_library_names_its_package() {
    assert_says(Gss::open("/absent/libgssapi.so"), "/absent/libgssapi.so");
    assert_says(Gss::open("/absent/libgssapi.so"), "libgssapi-krb5-2");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4752), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn no_rule_gives_a_name_with_a_realm_or_a_host(
        list in r"RULE:\[[12]:([é@/]|\$[012]){0,3}\](\(\.\*\))?(s/[@a.]/[b@]?/g?)?/?[LU]?(,DEFAULT)?",
        principal in r"[aé\\]{0,2}(/[ab@]{0,2})?@(HOME\.TEST|[R/@]{0,2})",
    ) {
        if let Some(user) = rules(&list).ok().and_then(|rules| rules.user_of(&principal).ok()) {
            prop_assert!(!user.is_empty() && !user.contains(['/', '@']));
        }
    }
}
