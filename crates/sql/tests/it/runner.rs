//! The runner fails whatever is not as a case expects.

use super::{records, report};

const STATEMENTS: &[&str] = &[
    "CREATE STREAM i (k INT KEY, d DECIMAL(3, 2)) WITH (KAFKA_TOPIC = 'i', VALUE_FORMAT = 'JSON');",
    "CREATE TABLE o AS SELECT k, SUM(d) AS s FROM i WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY k;",
];

#[test]
fn each_wrong_expectation_fails() {
    let inputs = records(&[r#"i 1 {"d":1.1} @5"#, r#"i 2 {"d":2} @6"#]);
    let failure = |rest: String| report(STATEMENTS, &format!(r#""inputs": {inputs}, {rest}"#)).failure;
    let (first, second) = (r#"O 1 {"S":1.10} @5 0..1000"#, r#"O 2 {"S":2.00}"#);
    let outputs = |outputs: &[&str]| format!(r#""outputs": {}"#, records(outputs));
    let source =
        |schema: &str| format!(r#""postSources": [{{"name": "O", "type": "table", "schema": "{schema}"}}]"#);
    assert_eq!(failure(outputs(&[first, second])), None);
    assert_eq!(failure(source("K INT KEY, S DECIMAL(3, 2)")), None);
    let changes = [
        ("O 1", "O 3"),
        ("1.10", "1.11"),
        ("1.10", "1.1"),
        ("1.10", "null"),
        ("\"S\"", "\"T\""),
        ("@5", "@4"),
        ("1000", "999"),
        ("O ", "P "),
    ];
    for (right, wrong) in changes {
        assert!(failure(outputs(&[&first.replace(right, wrong), second])).is_some(), "{wrong}");
    }
    let others = [
        outputs(&[first]),
        outputs(&[second, first]),
        outputs(&[first, second, second]),
        source("K INT KEY, S DOUBLE"),
    ];
    for wrong in others
        .into_iter()
        .chain(["statement", "runtime"].map(|it| format!(r#""error": {{"phase": "{it}"}}"#)))
    {
        assert!(failure(wrong.clone()).is_some(), "{wrong}");
    }
}
