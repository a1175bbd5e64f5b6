//! What is refused, with which words, and where.

use kasen_sql::Reason::{self, *};
use kasen_sql::{Error, limits};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::report;

const SOURCES: &str = "CREATE STREAM orders (id INT KEY, amount INT, tags ARRAY<STRING>) WITH (KAFKA_TOPIC = 'o', VALUE_FORMAT = 'JSON');
                       CREATE TABLE users (id INT PRIMARY KEY, name STRING) WITH (KAFKA_TOPIC = 'u', VALUE_FORMAT = 'JSON');";

fn refusal(statement: &str) -> Option<Error> {
    report(&[SOURCES, statement], r#""error": {"phase": "statement"}"#).error
}

#[track_caller]
fn assert_refused(statement: &str, reason: Reason, words: &str) {
    let error = refusal(statement).unwrap_or_else(|| panic!("{:.200} is accepted", statement));
    assert!(error.reason == reason && error.to_string().contains(words), "{error:?}");
}

#[test]
fn an_error_points_at_its_place_and_suggests_a_name() {
    let cases = [
        (
            "SELECT id,\n  amuont FROM orders",
            UnknownColumn,
            "line 3, column 3: SELECT names AMUONT, which is no column; did you mean AMOUNT?",
        ),
        (
            "SELECT * FROM ordres",
            UnknownSource,
            "line 2, column 15: there is no stream or table ORDRES; did you mean ORDERS?",
        ),
        (
            "SELECT '河川', ABZ(amount) FROM orders",
            UnknownFunction,
            "line 2, column 14: there is no function ABZ; did you mean ABS?",
        ),
        ("SELECT id, CAST(amount AS STRNG) FROM orders", UnknownType, "did you mean STRING?"),
        ("SELECT id amount tags FROM orders", Syntax, "line 2, column 18: expected"),
        ("SELECT id, 'open FROM orders", Syntax, "line 2, column 12"),
        ("SELECT id, tags + 1 FROM orders", Type, "ARRAY<STRING> + INTEGER"),
        ("SELECT id, LEN(amount) FROM orders", Arguments, "LEN takes"),
        ("SELECT amount FROM orders", Key, "keyed by ORDERS.ID"),
        ("SELECT id, name FROM orders o JOIN users u ON o.id = u.id", AmbiguousColumn, "write O.ID or U.ID"),
        ("SELECT * FROM orders o JOIN users u ON o.id > u.id", JoinCondition, "one equation"),
        ("SELECT id, amount, COUNT(*) FROM orders GROUP BY id", Grouping, "ORDERS.AMOUNT is neither"),
    ];
    for (query, reason, words) in cases {
        assert_refused(&format!("CREATE STREAM s AS\n{query};"), reason, words);
    }
    assert_refused(
        "CREATE TABLE t AS SELECT name, SUM(RANDOM()) FROM users GROUP BY name;",
        Grouping,
        "could not take back",
    );
    let widened = "CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 's', FORMAT = 'DELIMITED'); ALTER STREAM s ADD COLUMN b INT;";
    assert_refused(widened, Mismatch, "the number of columns");
    assert_refused("SET 'auto.ofset.reset' = 'earliest';", Property, "did you mean auto.offset.reset?");
    assert_refused(
        "CREATE STREAM s (a INT) WITH (KAFKA_TOPIK = 'a');",
        Property,
        "did you mean KAFKA_TOPIC?",
    );
    assert_refused(
        "DEFINE x = '1; DROP STREAM orders'; INSERT INTO orders (id) VALUES (${x});",
        Property,
        "one name or literal",
    );
}

#[test]
fn each_limit_has_an_error() {
    let select = |columns: String| format!("CREATE STREAM s AS SELECT id, {columns} FROM orders;");
    let deep = 100 * limits::DEPTH;
    for columns in [
        format!("'{}'", "x".repeat(limits::STATEMENT_BYTES)),
        format!("{}1{}", "(".repeat(deep), ")".repeat(deep)),
        format!("{}1", "- ".repeat(deep)),
        format!("1{}", " + 1".repeat(deep)),
        format!("tags{}", "[1]".repeat(deep)),
        format!("CAST(NULL AS {}INT{})", "ARRAY<".repeat(deep), ">".repeat(deep)),
        format!("1{}", ", 1".repeat(limits::COLUMNS)),
        format!("1 AS {}", "x".repeat(limits::NAME_BYTES + 1)),
    ] {
        // That of a program's main thread, which is the least that the parser gets.
        let (thread, statement) = (std::thread::Builder::new().stack_size(8 << 20), select(columns));
        thread.spawn(move || assert_refused(&statement, Limit, "")).unwrap().join().unwrap();
    }
    assert_eq!(refusal(&select(format!("amount = 0{} AS x", " OR amount = 1".repeat(5000)))), None);
}

const WORDS: &[&str] = &[
    "id",
    "amount",
    "tags",
    "name",
    "orders",
    "users",
    "*",
    ",",
    "(",
    ")",
    "[",
    "]",
    "->",
    "=>",
    ":=",
    ".",
    "1",
    "-1",
    "0.5",
    "1e3",
    "'a'",
    "NULL",
    "TRUE",
    "+",
    "/",
    "=",
    "<",
    "AND",
    "NOT",
    "IS",
    "IN",
    "LIKE",
    "AS",
    "x",
    "CASE",
    "WHEN",
    "THEN",
    "END",
    "ARRAY",
    "MAP",
    "STRUCT",
    "CAST",
    "DATE",
    "COUNT",
    "SUM",
    "TOPK",
    "EXPLODE",
    "TRANSFORM",
    "ROUND",
    "ROWTIME",
    "WINDOWEND",
];

const QUERIES: &[&str] = &[
    "STREAM s AS SELECT id , TRANSFORM ( tags , x => x + 'a' ) , EXPLODE ( tags ) , ROUND ( amount / 0.5 , 1 ) FROM orders WHERE amount IN ( 1 , 2 )",
    "STREAM s AS SELECT * FROM orders LEFT JOIN users ON amount + 1 = users . id PARTITION BY STRUCT ( x := name )",
    "TABLE s AS SELECT amount , TOPK ( id , 1 ) , WINDOWEND AS x FROM orders WINDOW SESSION ( 1 DAY ) GROUP BY amount HAVING COUNT ( * ) < 1",
    "TABLE s AS SELECT id , CASE WHEN name LIKE 'a' THEN ARRAY [ 1 ] [ 1 ] END , MAP ( 'a' := CAST ( id AS DOUBLE ) ) FROM users",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mangled_query_is_refused_in_words_or_runs(
        query in prop::sample::select(QUERIES),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(WORDS)), 1..3),
    ) {
        let mut words = Vec::from_iter(query.split(' '));
        edits.into_iter().for_each(|(place, word)| *place.get_mut(&mut words[4..]) = word);
        let inputs = super::records(&[r#"u 2 {"name":"a"}"#, r#"o 1 {"amount":1,"tags":["t",null]}"#, "o 1 {}", "o null null", "u 2 null"]);
        let statement = format!("SET 'ksql.persistence.default.format.key' = 'JSON'; CREATE {};", words.join(" "));
        let failure = report(&[SOURCES, &statement], &format!(r#""inputs": {inputs}"#)).failure;
        prop_assert!(failure.as_ref().is_none_or(|why| why.starts_with("statement 2 is refused: line 1")), "{statement}: {failure:?}");
    }
}
