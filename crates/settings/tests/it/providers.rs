//! Values that come from files and the environment.

use std::io;
use std::path::Path;

use kasen_settings::{Files, Settings, Sources};
use proptest::prelude::*;

use crate::{seeded, stored};

const PROVIDERS: &str = "config.providers=file,dir,env\n\
    config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
    config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n\
    config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n";

/// `/secrets/link` leads out of its directory.
const FILES: Files = Files {
    read: |path| match path.to_str().unwrap() {
        "/secrets/all.properties" => {
            Ok("\u{feff}key = hunter2 \r\nloop=${env:WORD}\r\nhours=7777\r\n".into())
        }
        "/secrets/key" | "/elsewhere/key" => Ok("\u{feff}hunter2\r\n".into()),
        _ => Err(io::ErrorKind::NotFound.into()),
    },
    real_path: |path| Ok(if path.ends_with("link") { Path::new("/elsewhere/key") } else { path }.into()),
};

fn load(file: &str) -> Result<Settings, String> {
    let environment = vec![("WORD".into(), "hunter2".into())];
    let sources = Sources { file: format!("{PROVIDERS}{file}").into(), environment, overrides: Vec::new() };
    Settings::load_with(&sources, FILES).map(|(settings, _)| settings).map_err(|error| error.to_string())
}

#[test]
fn each_provider_fills_in_its_references() {
    let limits = "config.providers.dir.param.allowed.paths=/secrets\nconfig.providers.env.param.allowlist.pattern=W\\\\w+";
    for (text, expected) in [
        ("${file:/secrets/all.properties:key}", "hunter2"),
        ("a=\"${dir:/secrets:key}\" b=\"${env:WORD}\"", "a=\"hunter2\" b=\"hunter2\""),
        ("${file:/secrets/all.properties:loop}", "${env:WORD}"),
        ("${1}${other:x}${env:WORD}${", "${1}${other:x}hunter2${"),
    ] {
        let node = load(&format!("{limits}\nssl.key.password={text}")).unwrap();
        assert_eq!(node.security_values("PLAINTEXT", None)["ssl.key.password"], expected);
    }
}

#[test]
fn a_reference_that_leads_nowhere_stops_the_start() {
    let limited = "config.providers.dir.param.allowed.paths=/secrets";
    for (context, text, remedy) in [
        ("", "${file:/missing:key}", "cannot be read"),
        ("", "${file:/secrets/all.properties:other}", "no such key"),
        ("", "${env:OTHER}", "not set"),
        ("", "${dir:/secrets:../elsewhere/key}", "DIRECTORY:FILE"),
        (limited, "${dir:/elsewhere:key}", "not allowed"),
        (limited, "${dir:/secrets:link}", "not allowed"),
        ("config.providers.env.param.allowlist.pattern=WOR", "${env:WORD}", "not allowed"),
        ("config.providers.env.param.allowlist.pattern=(", "", "regular expression"),
        ("config.providers=", "${env:WORD}", "add it to config.providers"),
        ("config.providers.env.class=com.example.Vault", "", "Java plug-ins"),
    ] {
        let error = load(&format!("{context}\nssl.key.password={text}")).expect_err(text);
        assert!(error.contains(remedy) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_provided_value_is_in_no_error() {
    for key in
        ["num.partitions", "listeners", "http.listeners", "authorizer.class.name", "super.users", "services"]
    {
        let error = load(&format!("{key}=${{env:WORD}}")).unwrap_err();
        assert!(
            error.starts_with(&format!("{key}=[hidden] is not ")) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_provided_value_is_not_described_even_as_a_topics_default() {
    let node =
        load("log.retention.hours=${file:/secrets/all.properties:hours}\nbroker.rack=${env:WORD}").unwrap();
    let entries = [node.describe_broker(), node.describe_topic(&stored(&[]))].concat();
    let all = format!("{entries:?}");
    assert!(!all.contains("7777") && !all.contains("hunter2"));
    for name in ["broker.rack", "log.retention.hours", "retention.ms"] {
        let entry = entries.iter().find(|entry| entry.name == name).unwrap();
        assert!(entry.sensitive && entry.value.is_none(), "{entry:?}");
    }
    let own = node.describe_topic(&stored(&[("retention.ms", "5")]));
    assert!(own.iter().any(|entry| entry.name == "retention.ms" && entry.value.as_deref() == Some("5")));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_causes_a_panic_or_shows_a_secret(text in r"(\$\{|\}|:|env|file|dir|WORD|/secrets|key|é){0,12}") {
        if let Err(error) = load(&format!("num.partitions={text}")) {
            prop_assert!(!error.contains("hunter2") && error.lines().count() == 1, "{}", error);
        }
    }
}
