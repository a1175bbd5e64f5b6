//! Every function and operator gives a known result.

use kasen_sql::functions;

use super::{check, report};

const INPUT: &str = "CREATE STREAM i (k STRING KEY, n INT, d DECIMAL(4, 2), s STRING, a ARRAY<INT>) WITH (KAFKA_TOPIC = 'i', VALUE_FORMAT = 'JSON');";

/// Each expression with its JSON. The column `n` is NULL.
const SCALARS: &[(&str, &str)] = &[
    ("ARRAY[7 / 2, -7 % 3, 2147483647 + 1, 1 / 0, n + 1]", "[3, -1, -2147483648, null, null]"),
    (
        "STRUCT(a := 1.10 * 2.5, b := 1.0 / 3.0, c := 1e0 / 4, d := 'a' + 'b')",
        r#"{"A": 2.750, "B": 0.333333, "C": 0.25, "D": "ab"}"#,
    ),
    (
        "ARRAY[n = 1, NOT (n = 1), n IS NULL, n IS DISTINCT FROM 1, 2 BETWEEN 1 AND 2, 3 IN (1, 2), 'a_c' LIKE 'a!_%' ESCAPE '!']",
        "[false, true, true, true, true, false, true]",
    ),
    ("CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END + CASE WHEN n > 0 THEN 'c' ELSE 'd' END", r#""bd""#),
    (
        "ARRAY[CAST(1.5 AS STRING), CAST(CAST('12' AS INT) AS STRING), CAST(CAST('2020-02-03' AS DATE) AS STRING)]",
        r#"["1.5", "12", "2020-02-03"]"#,
    ),
    (
        "ARRAY[ARRAY[4, 5][1], ARRAY[4, 5][-1], ARRAY[4][2], MAP('a' := 6)['a'], STRUCT(f := 7)->f]",
        "[4, 5, null, 6, 7]",
    ),
    (
        "ARRAY[ACOS(1), ASIN(0), ATAN(0), ATAN2(0, 1), COS(0), COSH(0), SIN(0), SINH(0), TAN(0), TANH(0)]",
        "[0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]",
    ),
    (
        "ARRAY[ACOS(0.5), ASIN(0.5), ATAN(0.5), ATAN2(1, 2), COS(1), COSH(1), SIN(1), SINH(1), TAN(1), TANH(1), COT(1)]",
        "[1.047198, 0.523599, 0.463648, 0.463648, 0.540302, 1.543081, 0.841471, 1.175201, 1.557408, 0.761594, 0.642093]",
    ),
    (
        "ARRAY[CBRT(27), SQRT(9), EXP(1), LN(10), LOG(2, 8), POWER(2, 10), DEGREES(PI()), RADIANS(90)]",
        "[3.0, 3.0, 2.718282, 2.302585, 3.0, 1024.0, 180.0, 1.570796]",
    ),
    (
        "STRUCT(a := ABS(-1.50), b := CEIL(1.2e0), c := FLOOR(-1.2e0), d := ROUND(-1.5e0), e := ROUND(1.256, 2), f := TRUNC(1.99e0), g := SIGN(-3))",
        r#"{"A": 1.5, "B": 2.0, "C": -2.0, "D": -1, "E": 1.26, "F": 1, "G": -1}"#,
    ),
    ("ARRAY[GREATEST(1, n, 3), LEAST(2, n, 3)]", "[3, 2]"),
    ("GENERATE_SERIES(5, 1, -2)", "[5, 3, 1]"),
    ("ROUND(GEO_DISTANCE(0, 0, 0, 90))", "10008"),
    ("RANDOM() BETWEEN 0 AND 1 AND RANDOM() <> RANDOM() AND LEN(UUID()) = 36 AND UUID() <> UUID()", "true"),
    (
        "ARRAY[CHR(75), CONCAT('a', s, 'b'), CONCAT_WS('-', 'a', s, 'b'), ELT(2, 'a', 'b'), INITCAP('the RIVER'), LCASE('ÄB'), UCASE('äb'), TRIM(' a ')]",
        r#"["K", "ab", "a-b", "b", "The River", "äb", "ÄB", "a"]"#,
    ),
    (
        "ARRAY[FIELD('b', 'a', 'b'), INSTR('abab', 'b', 1, 2), INSTR('abab', 'a', -1), LEN('河川')]",
        "[2, 4, 3, 2]",
    ),
    (
        "ARRAY[LPAD('7', 4, 'ab'), RPAD('7', 2, 'ab'), REPLACE('aXa', 'a', 'b'), SUBSTRING('stream', -4, 2)]",
        r#"["aba7", "7a", "bXb", "re"]"#,
    ),
    (
        "ARRAY[MASK('Ab 1'), MASK_KEEP_LEFT('Ab 1', 1), MASK_KEEP_RIGHT('Ab 1', 1), MASK_LEFT('Ab 1', 1), MASK_RIGHT('Ab 1', 1)]",
        r#"["Xx-n", "Ax-n", "Xx-1", "Xb 1", "Ab n"]"#,
    ),
    (
        "ARRAY[SPLIT('a,,b', ','), REGEXP_SPLIT_TO_ARRAY('a1b22c', '\\d+'), REGEXP_EXTRACT_ALL('(a)(.)', 'abac', 2)]",
        r#"[["a", "", "b"], ["a", "b", "c"], ["b", "c"]]"#,
    ),
    ("SPLIT_TO_MAP('a=1;b=2', ';', '=')", r#"{"a": "1", "b": "2"}"#),
    ("ARRAY[REGEXP_EXTRACT('\\d+', 'a12'), REGEXP_REPLACE('a12', '(\\d)', '<$1>')]", r#"["12", "a<1><2>"]"#),
    (
        "ARRAY[ENCODE('6869', 'hex', 'base64'), FROM_BYTES(TO_BYTES('hi', 'utf8'), 'hex')]",
        r#"["aGk=", "6869"]"#,
    ),
    (
        "STRUCT(a := INT_FROM_BYTES(TO_BYTES('01000000', 'hex'), 'LITTLE_ENDIAN'), b := BIGINT_FROM_BYTES(TO_BYTES('0000000000000102', 'hex')), c := DOUBLE_FROM_BYTES(TO_BYTES('3FF8000000000000', 'hex')))",
        r#"{"A": 1, "B": 258, "C": 1.5}"#,
    ),
    (
        r#"ARRAY[EXTRACTJSONFIELD('{"a":[{"b":1.10}]}', '$.a[0].b'), JSON_CONCAT('{"a":1}', '{"a":2,"b":3}'), TO_JSON_STRING(STRUCT(a := ARRAY[1]))]"#,
        r#"["1.10", "{\"a\":2,\"b\":3}", "{\"A\":[1]}"]"#,
    ),
    (
        "ARRAY[IS_JSON_STRING('[1]'), IS_JSON_STRING('[1'), JSON_ARRAY_CONTAINS('[1,2]', 2), JSON_ARRAY_LENGTH('[1,[2,3]]') = 2]",
        "[true, false, true, true]",
    ),
    (
        r#"ARRAY[JSON_ITEMS('[1,{"a":2}]'), JSON_KEYS('{"b":1,"a":2}'), MAP_VALUES(JSON_RECORDS('{"a":[1]}'))]"#,
        r#"[["1", "{\"a\":2}"], ["b", "a"], ["[1]"]]"#,
    ),
    (
        "ARRAY[ARRAY_CONCAT(a, a), ARRAY_DISTINCT(a), ARRAY_EXCEPT(a, ARRAY[1]), ARRAY_INTERSECT(a, ARRAY[1, 9]), ARRAY_UNION(a, ARRAY[9])]",
        "[[2, 1, 2, 2, 1, 2], [2, 1], [2], [1], [2, 1, 9]]",
    ),
    (
        "ARRAY[ARRAY_REMOVE(a, 2), ARRAY_SORT(a, 'DESC'), SLICE(a, 2, 3), FILTER(a, x => x > 1), TRANSFORM(a, x => x * 10)]",
        "[[1], [2, 2, 1], [1, 2], [2, 2], [20, 10, 20]]",
    ),
    (
        "ARRAY[ARRAY_LENGTH(a), ARRAY_MAX(a), ARRAY_MIN(a), REDUCE(a, 100, (sum, x) => sum + x), COALESCE(n, n, 4), IFNULL(n, 5), NULLIF(6, 6), AS_VALUE(7)]",
        "[3, 2, 1, 105, 4, 5, null, 7]",
    ),
    ("ARRAY_CONTAINS(a, 1) AND ARRAY_JOIN(a, '|') = '2|1|2' AND MAP_KEYS(MAP('x' := 1))[1] = 'x'", "true"),
    (
        "MAP_UNION(AS_MAP(ARRAY['a', 'b'], ARRAY[1, 2]), TRANSFORM(MAP('B' := 2), (k, v) => LCASE(k), (k, v) => v + 1))",
        r#"{"a": 1, "b": 3}"#,
    ),
    ("ENTRIES(MAP('b' := 1, 'a' := 2), true)", r#"[{"K": "a", "V": 2}, {"K": "b", "V": 1}]"#),
    (
        "ARRAY[TRANSFORM(a, x => x + n), TRANSFORM(a, x => ARRAY_MAX(TRANSFORM(a, y => x * y)))]",
        "[null, [4, 2, 4]]",
    ),
    (
        "ARRAY[FORMAT_DATE(DATEADD(DAYS, 1, FROM_DAYS(58)), 'd MMM yyyy'), DATETOSTRING(UNIX_DATE(DATESUB(DAYS, 1, PARSE_DATE('1.3.2024', 'd.M.yyyy'))), 'EEE dd/MM')]",
        r#"["1 Mar 1970", "Thu 29/02"]"#,
    ),
    (
        "ARRAY[FORMAT_TIME(TIMEADD(HOURS, 2, PARSE_TIME('23:30', 'HH:mm')), 'h:mm a'), FORMAT_TIME(TIMESUB(MINUTES, 1, PARSE_TIME('00:00', 'HH:mm')), 'HHmm')]",
        r#"["1:30 AM", "2359"]"#,
    ),
    (
        "ARRAY[FORMAT_TIMESTAMP(TIMESTAMPADD(SECONDS, 1, FROM_UNIXTIME(0)), 'HH:mm:ssXXX', 'Asia/Tokyo'), TIMESTAMPTOSTRING(1719792000000, 'HH z', 'Europe/Berlin')]",
        r#"["09:00:01+09:00", "02 CEST"]"#,
    ),
    (
        "ARRAY[UNIX_TIMESTAMP(TIMESTAMPSUB(HOURS, 1, PARSE_TIMESTAMP('1970-01-02', 'yyyy-MM-dd'))), STRINGTOTIMESTAMP('01 +01', 'HH X'), UNIX_TIMESTAMP(CONVERT_TZ(FROM_UNIXTIME(0), 'UTC', '+02:00')), STRINGTODATE('1970-02', 'yyyy-MM')]",
        "[82800000, 0, 7200000, 31]",
    ),
    (
        "ARRAY[URL_ENCODE_PARAM('a b&'), URL_DECODE_PARAM('a+b%26'), URL_EXTRACT_PROTOCOL('x://h'), URL_EXTRACT_HOST('x://u@h:1/'), CAST(URL_EXTRACT_PORT('x://h:81') AS STRING)]",
        r#"["a+b%26", "a b&", "x", "h", "81"]"#,
    ),
    (
        "ARRAY[URL_EXTRACT_PATH('x://h/a%20b?q'), URL_EXTRACT_QUERY('x://h?a=1#f'), URL_EXTRACT_FRAGMENT('x://h#f'), URL_EXTRACT_PARAMETER('x://h?a=1&b=2', 'b')]",
        r#"["/a b", "a=1", "f", "2"]"#,
    ),
];

/// Of the values 3, NULL, 1 and 3.
const AGGREGATES: &[(&str, &str)] = &[
    (
        "ARRAY[COUNT(*), COUNT(n), COUNT_DISTINCT(n), SUM(n), SUM_LIST(ARRAY[n, 1]), MIN(n), MAX(n)]",
        "[4, 3, 2, 7, 11, 1, 3]",
    ),
    (
        "ARRAY[AVG(n), STDDEV_SAMP(n), STDDEV_SAMPLE(n), CORRELATION(n, -n)]",
        "[2.333333, 1.333333, 1.154701, -1.0]",
    ),
    (
        "ARRAY[COLLECT_LIST(n), COLLECT_SET(n), TOPK(n, 2), TOPKDISTINCT(n, 2)]",
        "[[3, null, 1, 3], [3, null, 1], [3, 3], [3, 1]]",
    ),
    (
        "ARRAY[EARLIEST_BY_OFFSET(n, 2), EARLIEST_BY_OFFSET(n, 2, false), LATEST_BY_OFFSET(n, 2), ARRAY[LATEST_BY_OFFSET(n), ATTR(n), ATTR(1)]]",
        "[[3, 1], [3, null], [1, 3], [3, null, 1]]",
    ),
    ("HISTOGRAM(CAST(n AS STRING))", r#"{"3": 2, "1": 1}"#),
];

const TABLE_FUNCTIONS: &str = "EXPLODE(a) AS x, CUBE_EXPLODE(ARRAY[1]) AS y";

#[track_caller]
fn assert_gives(statement: &str, inputs: &[&str], expected: &str) {
    let rest = format!(
        r#""properties": {{"use.exact.numeric.comparison": false}}, "inputs": {},
           "outputs": [{{"topic": "O", "key": "k", "value": {{"V": {expected}}}}}]"#,
        super::records(inputs)
    );
    assert_eq!(report(&[INPUT, statement], &rest).failure, None, "{statement}");
}

#[test]
fn scalars() {
    for (expression, expected) in SCALARS {
        assert_gives(
            &format!("CREATE STREAM o AS SELECT k, {expression} AS v FROM i;"),
            &[r#"i "k" {"a":[2,1,2]}"#],
            expected,
        );
    }
}

#[test]
fn aggregates() {
    let inputs = [r#"i "k" {"n":3}"#, r#"i "k" {}"#, r#"i "k" {"n":1}"#, r#"i "k" {"n":3}"#];
    for (expression, expected) in AGGREGATES {
        assert_gives(
            &format!("CREATE TABLE o AS SELECT k, {expression} AS v FROM i GROUP BY k HAVING COUNT(*) = 4;"),
            &inputs,
            expected,
        );
    }
}

#[test]
fn table_functions_go_side_by_side() {
    check(
        &[INPUT, &format!("CREATE STREAM o AS SELECT k, {TABLE_FUNCTIONS} FROM i;")],
        &[r#"i "k" {"a":[7,8,9]}"#],
        &[r#"O "k" {"X":7,"Y":[null]}"#, r#"O "k" {"X":8,"Y":[1]}"#, r#"O "k" {"X":9,"Y":null}"#],
    );
}

#[test]
fn decimals_keep_their_digits() {
    check(
        &[
            INPUT,
            "CREATE STREAM o AS SELECT k, d, d + 1 AS a, d * d AS b, CAST(d AS DECIMAL(3, 1)) AS c FROM i;",
        ],
        &[r#"i "k" {"d":10.1}"#, r#"i "k" {"d":"0.25"}"#],
        &[
            r#"O "k" {"D":10.10,"A":11.10,"B":102.0100,"C":10.1}"#,
            r#"O "k" {"D":0.25,"A":1.25,"B":0.0625,"C":0.3}"#,
        ],
    );
}

#[test]
fn every_function_is_called_above() {
    let calls =
        Vec::from_iter(SCALARS.iter().chain(AGGREGATES).map(|it| it.0).chain([TABLE_FUNCTIONS])).join(" ");
    let names = Vec::from_iter(calls.split(|it: char| !it.is_ascii_alphanumeric() && it != '_'));
    assert_eq!(
        Vec::from_iter(functions::all().map(|it| it.name).filter(|name| !names.contains(name))),
        [""; 0]
    );
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/sql-functions.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, functions::reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == functions::reference(),
        "run: UPDATE_DOCS=1 cargo test -p kasen-sql reference"
    );
}

#[test]
fn the_manual_has_every_property() {
    let manual = include_str!("../../../../docs/sql.md");
    for property in kasen_sql::settings::PROPERTIES {
        assert!(manual.contains(&format!("`{}`", property.key)), "{}", property.key);
    }
}
