//! Joins, windows, keys and formats.

use super::{check, report};

const L: &str = "CREATE STREAM l (k INT KEY, a INT) WITH (KAFKA_TOPIC = 'l', VALUE_FORMAT = 'JSON');";
const R: &str = "CREATE STREAM r (k INT KEY, b INT) WITH (KAFKA_TOPIC = 'r', VALUE_FORMAT = 'JSON');";
const T: &str = "CREATE TABLE t (k INT PRIMARY KEY, c INT) WITH (KAFKA_TOPIC = 't', VALUE_FORMAT = 'JSON');";
const U: &str = "CREATE TABLE u (k INT PRIMARY KEY, d INT) WITH (KAFKA_TOPIC = 'u', VALUE_FORMAT = 'JSON');";

#[track_caller]
fn query(definition: &str, inputs: &[&str], outputs: &[&str]) {
    check(&[L, R, T, U, definition], inputs, outputs);
}

#[test]
fn streams_join_within_their_window_and_wait_out_a_grace_period() {
    let inputs = [
        r#"l 1 {"a":1} @0"#,
        r#"r 1 {"b":2} @10"#,
        r#"r 1 {"b":3} @11"#,
        r#"l 2 {"a":4} @12"#,
        r#"r 9 {"b":5} @99"#,
    ];
    let [pair, first, lone, third] = [
        r#"O 1 {"A":1,"B":2} @10"#,
        r#"O 1 {"A":1,"B":null} @0"#,
        r#"O 2 {"A":4,"B":null} @12"#,
        r#"O 1 {"A":null,"B":3} @11"#,
    ];
    let join = |key, kind, grace| {
        format!(
            "CREATE STREAM o AS SELECT {key}, a, b FROM l {kind} JOIN r WITHIN 10 MILLISECONDS {grace} ON l.k = r.k;"
        )
    };
    let grace = "GRACE PERIOD 1 MILLISECOND";
    query(&join("l.k", "", ""), &inputs, &[pair]);
    query(&join("l.k", "LEFT", ""), &inputs, &[first, pair, lone]);
    query(&join("l.k", "LEFT", grace), &inputs, &[pair, lone]);
    query(&join("r.k", "RIGHT", grace), &inputs, &[pair, third]);
    query(&join("ROWKEY", "FULL OUTER", grace), &inputs, &[pair, third, lone]);
}

#[test]
fn a_stream_looks_rows_up_in_several_tables() {
    query(
        "CREATE STREAM o AS SELECT u.k, l.k AS l, t.k AS t, d FROM l LEFT JOIN t ON a = t.k JOIN u ON c = u.k;",
        &[r#"t 5 {"c":6}"#, r#"u 6 {"d":7}"#, r#"l 1 {"a":5}"#, "t 5 null", r#"l 2 {"a":5}"#],
        &[r#"O 6 {"L":1,"T":5,"D":7}"#],
    );
}

#[test]
fn tables_join_by_primary_and_by_foreign_keys() {
    let inputs = [r#"t 1 {"c":2}"#, r#"u 1 {"d":10}"#, r#"u 2 {"d":20}"#, "u 1 null", "t 1 null"];
    query(
        "CREATE TABLE o AS SELECT t.k, c, d FROM t JOIN u ON t.k = u.k;",
        &inputs,
        &[r#"O 1 {"C":2,"D":10}"#, "O 1 null"],
    );
    query(
        "CREATE TABLE o AS SELECT t.k, d FROM t LEFT JOIN u ON c = u.k;",
        &inputs,
        &[r#"O 1 {"D":null}"#, r#"O 1 {"D":20}"#, "O 1 null"],
    );
}

#[test]
fn a_table_that_is_regrouped_takes_back_its_old_rows() {
    query(
        "CREATE TABLE o AS SELECT c, COUNT(*) AS n FROM t GROUP BY c HAVING COUNT(*) > 0;",
        &[r#"t 1 {"c":5}"#, r#"t 2 {"c":5}"#, r#"t 1 {"c":6}"#, "t 2 null"],
        &[r#"O 5 {"N":1}"#, r#"O 5 {"N":2}"#, r#"O 5 {"N":1}"#, r#"O 6 {"N":1}"#, "O 5 null"],
    );
}

#[test]
fn windows_emit_changes_or_final_results() {
    let inputs = ["l 1 {} @1", "l 1 {} @11", "l 1 {} @2", "l 1 {} @30", "l 1 {} @3"];
    let count = |window: &str, emit| {
        format!("CREATE TABLE o AS SELECT k, COUNT(*) AS n FROM l WINDOW {window} GROUP BY k EMIT {emit};")
    };
    let tumbling = "TUMBLING (SIZE 10 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS)";
    let changes =
        [r#"O 1 {"N":1} 0..10"#, r#"O 1 {"N":1} 10..20"#, r#"O 1 {"N":2} 0..10"#, r#"O 1 {"N":1} 30..40"#];
    query(&count(tumbling, "CHANGES"), &inputs, &changes);
    query(&count(tumbling, "FINAL"), &inputs, &[changes[2], changes[1]]);
    query(
        &count("HOPPING (SIZE 20 MILLISECONDS, ADVANCE BY 10 MILLISECONDS)", "FINAL"),
        &inputs,
        &[r#"O 1 {"N":3} 0..20"#, r#"O 1 {"N":1} 10..30"#],
    );
    query(
        &count("SESSION (9 MILLISECONDS)", "CHANGES"),
        &inputs[..3],
        &[
            r#"O 1 {"N":1} 1..1s"#,
            r#"O 1 {"N":1} 11..11s"#,
            "O 1 null 1..1s",
            "O 1 null 11..11s",
            r#"O 1 {"N":3} 1..11s"#,
        ],
    );
}

#[test]
fn partition_by_makes_new_keys() {
    query(
        "CREATE STREAM o WITH (KEY_FORMAT = 'JSON') AS SELECT a + 1 AS x, k, ROWTIME AS at, ROWOFFSET AS n FROM l PARTITION BY a + 1, k;",
        &[r#"l 1 {"a":2} @7"#, "l 3 null @8"],
        &[r#"O {"X":3,"K":1} {"AT":7,"N":0} @7"#, r#"O {"X":null,"K":3} null @8"#],
    );
}

#[test]
fn a_column_gives_the_time_and_headers_give_columns() {
    let statements = [
        "CREATE STREAM i (t STRING, h BYTES HEADER('x')) WITH (KAFKA_TOPIC = 'i', FORMAT = 'JSON', TIMESTAMP = 't', TIMESTAMP_FORMAT = 'ss');",
        "CREATE STREAM o AS SELECT FROM_BYTES(h, 'utf8') AS h FROM i;",
    ];
    let headers = r#""headers": [{"KEY": "x", "VALUE": "YQ=="}, {"KEY": "x", "VALUE": "Yg=="}]"#;
    let rest = format!(
        r#""inputs": [{{"topic": "i", "value": {{"t": "no"}}}}, {{"topic": "i", "value": {{"t": "02"}}, {headers}}}],
           "outputs": [{{"topic": "O", "value": {{"H": "b"}}, "timestamp": 2000, {headers}}}]"#
    );
    assert_eq!(report(&statements, &rest).failure, None);
}

#[test]
fn every_type_passes_through_every_format_that_holds_it() {
    let flat = "b BOOLEAN, i INT, l BIGINT, f DOUBLE, d DECIMAL(5, 2), s STRING, y BYTES, day DATE, t TIME, at TIMESTAMP";
    let nested = ", a ARRAY<INT>, m MAP<STRING, DOUBLE>, r STRUCT<x ARRAY<STRUCT<y STRING>>>";
    let flat_value = r#""B":true,"I":-1,"L":9007199254740993,"F":0.1,"D":-1.50,"S":"河,\"川","Y":"AP8=","DAY":-3,"T":5,"AT":7"#;
    let nested_value = r#","A":[1,2],"M":{"k":1.0E10},"R":{"X":[{"Y":"z"}]}"#;
    for format in ["JSON", "JSON_SR", "AVRO", "PROTOBUF", "PROTOBUF_NOSR", "DELIMITED"] {
        let (columns, value) = if format == "DELIMITED" { ("", "") } else { (nested, nested_value) };
        let statements = [
            &format!(
                "CREATE STREAM i (k BIGINT KEY, {flat}{columns}) WITH (KAFKA_TOPIC = 'i', VALUE_FORMAT = 'JSON');"
            ),
            &format!("CREATE STREAM x WITH (FORMAT = '{format}') AS SELECT * FROM i;"),
            "CREATE STREAM o WITH (KEY_FORMAT = 'KAFKA', VALUE_FORMAT = 'JSON') AS SELECT * FROM x;",
        ];
        check(
            &statements,
            &[format!("i 4 {{{flat_value}{value}}}")],
            &[format!("O 4 {{{flat_value}{value}}}")],
        );
    }
}

#[test]
fn types_and_variables_stand_for_what_they_name() {
    let statements = [
        "CREATE TYPE point AS STRUCT<x INT, y INT>;",
        "DEFINE name = 'i'; DEFINE quote = 'it''s';",
        "CREATE STREAM ${name} (p point) WITH (KAFKA_TOPIC = '${name}', VALUE_FORMAT = 'JSON');",
        "CREATE STREAM o AS SELECT p->*, '${quote}' AS q FROM i;",
        "INSERT INTO i (p) VALUES (STRUCT(y := 2));",
    ];
    check(&statements, &[""; 0], &[r#"O null {"X":null,"Y":2,"Q":"it's"}"#]);
}

#[test]
fn properties_change_what_a_query_does() {
    let inputs = [r#"l 1 {"a":1}"#, r#"l 1 {"a":2}"#];
    for name in ["list", "set"] {
        let collect = format!(
            "SET 'ksql.functions.collect_{name}.limit' = '1'; CREATE TABLE o AS SELECT k, COLLECT_{name}(a) AS x FROM l GROUP BY k;"
        );
        query(&collect, &inputs, &[r#"O 1 {"X":[1]}"#; 2]);
    }
    let unwrapping = "SET 'ksql.persistence.wrap.single.values' = 'false';";
    query(&format!("{unwrapping} CREATE STREAM o AS SELECT * FROM l;"), &inputs, &["O 1 1", "O 1 2"]);
    let unset = "UNSET 'ksql.persistence.wrap.single.values'; DEFINE v = '1'; SET 'ksql.variable.substitution.enable' = 'false';";
    query(
        &format!("{unwrapping} {unset} CREATE STREAM o AS SELECT k, '${{v}}' AS x FROM l;"),
        &inputs[..1],
        &[r#"O 1 {"X":"${v}"}"#],
    );

    let timed = "CREATE STREAM o WITH (TIMESTAMP = 'x') AS SELECT k, CAST(-a AS BIGINT) AS x FROM l;";
    let strict = format!("SET 'ksql.timestamp.throw.on.invalid' = 'true'; {timed}");
    let rest = format!(r#""inputs": {}"#, super::records(&inputs));
    assert_eq!([timed, &strict].map(|it| report(&[L, it], &rest).failure.is_some()), [false, true]);
}

#[test]
fn protobuf_has_nulls_only_where_it_is_asked_to() {
    for (option, value) in [("", "0"), ("OPTIONAL", "null"), ("WRAPPER", "null")] {
        let option = if option.is_empty() {
            String::new()
        } else {
            format!(", VALUE_PROTOBUF_NULLABLE_REPRESENTATION = '{option}'")
        };
        let copy = format!("CREATE STREAM o WITH (VALUE_FORMAT = 'PROTOBUF'{option}) AS SELECT * FROM l;");
        query(&copy, &["l 1 {}"], &[&format!(r#"O 1 {{"A":{value}}}"#)]);
    }
}

#[test]
fn retention_bounds_the_grace_that_is_not_given() {
    query(
        "CREATE TABLE o AS SELECT k, COUNT(*) AS n FROM l WINDOW TUMBLING (SIZE 1 SECOND, RETENTION 3 SECONDS) GROUP BY k;",
        &["l 1 {} @2999", "l 1 {} @0", "l 1 {} @3000", "l 1 {} @0"],
        &[r#"O 1 {"N":1} 2000..3000"#, r#"O 1 {"N":1} 0..1000"#, r#"O 1 {"N":1} 3000..4000"#],
    );
}

#[test]
fn a_repeated_call_is_of_its_own_record_and_parameters() {
    query(
        "CREATE STREAM o AS SELECT k, ABS(a) + ABS(a) AS x, TRANSFORM(ARRAY[1, 2], n => ABS(n) * ABS(n) + ABS(a)) AS y, a, a AS b FROM l;",
        &[r#"l 1 {"a":-1}"#, r#"l 1 {"a":-2}"#],
        &[r#"O 1 {"X":2,"Y":[2,5],"A":-1,"B":-1}"#, r#"O 1 {"X":4,"Y":[3,6],"A":-2,"B":-2}"#],
    );
}

#[test]
fn a_lambda_may_not_search_without_end() {
    let search =
        |count| format!("ARRAY_LENGTH(FILTER(GENERATE_SERIES(1, {count}), n => ARRAY_CONTAINS(numbers, n)))");
    let all = "CREATE STREAM m AS SELECT k, GENERATE_SERIES(a, 100000) AS numbers FROM l;";
    query(
        &format!("{all} CREATE STREAM o AS SELECT k, {} AS x, {} AS y FROM m;", search(2), search(1000)),
        &[r#"l 1 {"a":1}"#],
        &[r#"O 1 {"X":2,"Y":null}"#],
    );
}
