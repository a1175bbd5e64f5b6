use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

fn find(line: &str) -> Result<Option<Jaas>, SetupError> {
    Jaas::find(&Env::os(), &[(LINE, line)].into_iter().collect(), Module::Plain)
}

#[test]
fn values_read_as_in_java() {
    let cases = [
        (r#"required password="a b";"#, "a b"),
        (r#"REQUISITE password = 'a"b' ;"#, "a\"b"),
        // Kafka 4.4 wants quotes around this one.
        ("Sufficient password=12.5e$#{@*-é;", "12.5e$#{@*-é"),
        (r#"optional "password"="a\"b\\c\'";"#, "a\"b\\c'"),
        (r#"required password="\t\n\101\7\477\q\u0041";"#, "\t\nA\x07'7qu0041"),
        (r#"required password="a//b/*c*/;=";"#, "a//b/*c*/;="),
        ("required /* password=x; **/ password=y // password=z\r\n;", "y"),
        ("required password=a/b\n;", "a"),
        ("required password=first password=last;", "last"),
        (r#"required username="a"password="";"#, ""),
    ];
    for (rest, expected) in cases {
        let jaas = find(&format!("{PLAIN} {rest}")).unwrap().unwrap();
        assert_eq!(jaas.get("password"), Some(expected), "{rest}");
    }
}

#[test]
fn mistakes_are_placed_and_never_quoted() {
    let cases = [
        (format!("{PLAIN} required password=\"hunter2\""), "column 83: expected another option, or `;`"),
        (format!("{PLAIN} required password=\"hunter2;"), "not closed"),
        (format!("{PLAIN} required\npassword=my hunter2;"), "line 2, column 20: expected `=`"),
        (format!("{PLAIN} required password=/hunter2;"), "expected a value"),
        (format!("{PLAIN} hunter2;"), "expected required"),
        (format!("{PLAIN} required password=my;hunter2 required;"), "cannot run this login module"),
        (format!("{PLAIN} required password=my hunter2=x;"), "option number 2 is unknown"),
        (format!("{PLAIN} required; {PLAIN} required password=hunter2;"), "twice"),
        ("com.example.LdapLoginModule required password=hunter2;".into(), "com.example.LdapLoginModule"),
    ];
    for (line, expected) in cases {
        let error =
            find(&line).and_then(|jaas| jaas.unwrap().allow_only(&["password"])).unwrap_err().to_string();
        assert!(error.starts_with(LINE) && error.contains(expected), "{line}: {error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_quoted_password_comes_back(password in r#"(?s)(.|["'\\/;=\n\r*0-7]){0,20}"#) {
        let quoted = password.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
        let entry = format!("{PLAIN} required password=\"{quoted}\";");
        let jaas = find(&entry).unwrap().unwrap();
        prop_assert_eq!(jaas.get("password"), Some(&*password));
        let sections = syntax::parse_file(&format!("KafkaClient{{{entry}}};")).unwrap();
        prop_assert_eq!(&sections["KafkaClient"][0].options, &jaas.options);
    }

    #[test]
    fn no_damage_brings_a_password_into_an_error(damage in r#"([ "'\\/;={}\n*]|hunter2|required){0,12}"#) {
        let outcome = find(&format!("{PLAIN} required password={damage};"));
        let checked = outcome.as_ref().map(|jaas| jaas.as_ref().map(|jaas| jaas.allow_only(&["password"])));
        let shown = format!("{outcome:?} {checked:?} {:?}", syntax::parse_file(&damage).err());
        prop_assert!(!shown.contains("hunter2"), "{}", shown);
    }
}
