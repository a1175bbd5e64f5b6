//! Every type of column arrives exactly, from the snapshot and from the log, or fails by name.

use anyhow::Result;
use serde_json::json;

use super::{Lab, Session, bare_json, capture_of, jdbc, merged, mirror_into, same};
use crate::servers::{Database, Mysql, Postgres};

/// Each has its type, and two values.
pub type Columns = [(&'static str, &'static str, &'static str)];

pub const OF_POSTGRES: &Columns = &[
    ("boolean", "true", "false"),
    ("smallint", "-32768", "32767"),
    ("integer", "-2147483648", "0"),
    ("bigint", "9223372036854775807", "-9007199254740993"),
    ("real", "0.1", "3.4028235e38"),
    ("double precision", "0.1", "-2.2250738585072014e-308"),
    ("numeric(30, 10)", "-12345678901234567890.0123456789", "0"),
    ("numeric", "1.500", "-123456789012345678901234567890123.000000001"),
    ("text", r#"E'a\t"b"\\ '' 河川 🌊\nc'"#, "''"),
    ("varchar(10)", "'NULL'", "' x '"),
    ("char(4)", "'ab'", "'abcd'"),
    ("bytea", r"'\x00ff80'", "''"),
    ("date", "'2024-02-29'", "'1000-01-01'"),
    ("time", "'23:59:59.999999'", "'00:00'"),
    ("time(3)", "'01:02:03.456'", "'12:00'"),
    ("timetz", "'01:02:03.5+00'", "'12:00+00'"),
    ("timestamp", "'1969-12-31 23:59:59.999999'", "'9999-12-30 00:00'"),
    ("timestamp(3)", "'2024-03-10 02:30:00.123'", "'1970-01-01'"),
    ("timestamptz", "'2024-01-31 09:30:00.12+05:30'", "'1900-01-01 00:00-08'"),
    ("interval", "'1 hour 2.000003 seconds'", "'-00:00:00.5'"),
    ("json", r#"'{"b": 1.50,  "a": [null]}'"#, "'null'"),
    ("jsonb", r#"'{"b": 12345678901234567890.10, "a": "é"}'"#, "'[]'"),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "'00000000-0000-0000-0000-000000000000'"),
    ("inet", "'192.0.2.1/24'", "'2001:db8::1'"),
    ("int4range", "'[1,5)'", "'empty'"),
    ("bit(1)", "B'1'", "B'0'"),
    ("bit(10)", "B'1000000011'", "B'1111111111'"),
    ("mood", "'glad'", "'sad'"),
    ("xml", "'<a>b</a>'", "'c'"),
    ("point", "'(1.5,-2)'", "'(0,0)'"),
    ("integer[]", "'{1,-2,3}'", "'{0}'"),
    ("text[]", r#"ARRAY['a,b', 'NULL', '', E'"\\{}']"#, "'{x}'"),
    ("numeric(5, 2)[]", "'{1.50,-0.01}'", "'{0}'"),
    (
        "timestamptz[]",
        "ARRAY['2024-01-31 09:30:00+01'::timestamptz]",
        "ARRAY['1999-01-01 00:00:00.000001+00'::timestamptz]",
    ),
];

/// Those that Debezium or Protobuf do not carry as they are.
const RARE: &Columns = &[
    ("date", "'infinity'", "'0044-03-15 BC'"),
    ("timestamp", "'-infinity'", "'0001-01-01 12:00 BC'"),
    ("timestamptz", "'infinity'", "'0044-03-15 12:00+00 BC'"),
    ("time", "'24:00'", "'00:00:00.000001'"),
    ("double precision", "'NaN'", "'-Infinity'"),
    ("money", "'-1234.56'", "0"),
    ("numeric(3, -2)", "12300", "0"),
    ("text[]", "ARRAY[NULL, 'a']", "'{}'"),
    ("bytea[]", r"ARRAY['\x00'::bytea, NULL]", "'{}'"),
    ("positive", "7", "1"),
];

const OF_MYSQL: &Columns = &[
    ("TINYINT", "-128", "127"),
    ("TINYINT UNSIGNED", "255", "0"),
    ("SMALLINT UNSIGNED", "65535", "0"),
    ("MEDIUMINT", "-8388608", "8388607"),
    ("MEDIUMINT UNSIGNED", "16777215", "0"),
    ("YEAR", "2155", "0"),
    ("INT", "-2147483648", "1"),
    ("INT UNSIGNED", "4294967295", "0"),
    ("BIGINT", "-9223372036854775808", "9007199254740993"),
    ("BIGINT UNSIGNED", "18446744073709551615", "0"),
    ("FLOAT", "1.2345678", "-3.4e38"),
    ("DOUBLE", "0.1", "1.7976931348623157e308"),
    ("DECIMAL(65, 30)", "-12345678901234567890123456789012345.000000000000000000000000000001", "0.5"),
    ("DECIMAL(5, 0) UNSIGNED", "99999", "0"),
    ("BIT(1)", "1", "0"),
    ("BIT(12)", "b'100000000011'", "0"),
    ("VARCHAR(300)", "'河川 🌊 \\\\ '''", "' '"),
    ("CHAR(100)", "'é'", "''"),
    ("VARCHAR(10) CHARACTER SET latin1", "'é€'", "'a'"),
    ("TEXT", "'a\\nb'", "''"),
    ("BINARY(4)", "x'ff00'", "''"),
    ("VARBINARY(4)", "x'0080'", "''"),
    ("BLOB", "x'00ff'", "''"),
    ("ENUM('a', 'é,b')", "'é,b'", "'a'"),
    ("SET('a', 'b', 'c')", "'a,c'", "''"),
    ("DATE", "'1000-01-01'", "'2024-02-29'"),
    ("TIME", "'-838:59:59'", "'00:00:00'"),
    ("TIME(2)", "'-00:00:01.25'", "'100:00:00.5'"),
    ("TIME(6)", "'-01:02:03.000004'", "'23:59:59.999999'"),
    ("DATETIME", "'9999-12-30 23:59:59'", "'1969-12-31 00:00:00'"),
    ("DATETIME(6)", "'2024-03-10 02:30:00.000001'", "'1970-01-01'"),
    ("TIMESTAMP(3) NULL", "'2038-01-19 03:14:07.120'", "'1970-01-01 00:00:01'"),
    ("JSON", r#"JSON_OBJECT('bb', 1.25, 'c', JSON_ARRAY(NULL, 'é', 18446744073709551615))"#, "'[]'"),
];

pub const POSTGRES_TYPES: &str = "DO $$ BEGIN CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN positive AS integer; \
         EXCEPTION WHEN duplicate_object THEN END $$;";

pub fn create(table: &str, columns: &Columns) -> String {
    let declared =
        String::from_iter(columns.iter().enumerate().map(|(place, (kind, ..))| format!(", c{place} {kind}")));
    format!("CREATE TABLE {table} (id integer PRIMARY KEY{declared});")
}

/// Three rows from that id on: the first values, the second, and nulls.
pub fn insert(table: &str, columns: &Columns, id: i32) -> String {
    let row = |pick: fn(&(&'static str, &'static str, &'static str)) -> &'static str| {
        String::from_iter(columns.iter().map(|it| format!(", {}", pick(it))))
    };
    format!(
        "INSERT INTO {table} VALUES ({id}{}), ({}{}), ({}{});",
        row(|it| it.1),
        id + 1,
        row(|it| it.2),
        id + 2,
        row(|_| "NULL")
    )
}

/// Into a table like the first, through a topic. `shown` is what is compared of a row.
fn round_trip(
    lab: &Lab,
    database: &dyn Database,
    name: &str,
    columns: &Columns,
    shown: &str,
    [capturing, both]: [serde_json::Value; 2],
) -> Result<()> {
    let (copy, schema) =
        (format!("{name}_copy"), if database.jdbc_url().contains("postgres") { "public" } else { "shop" });
    database.sql(&[create(name, columns), create(&copy, columns), insert(name, columns, 1)].concat())?;
    lab.api.put("in", merged(merged(capture_of(database, name, name), capturing), both.clone()))?;
    lab.api
        .put("out", merged(mirror_into(database, &format!("{name}.{schema}.{name}"), &copy), both.clone()))?;
    // A number without a declared scale comes as Debezium sends it: the same number, without zeros at its end.
    let unscaled = columns.iter().position(|it| it.0 == "numeric").map(|place| format!("c{place}"));
    let shown = unscaled.map_or(shown.to_owned(), |it| {
        let others = (0..columns.len()).map(|place| format!("c{place}")).filter(|other| *other != it);
        format!("id, trim_scale({it}), {}", Vec::from_iter(others).join(", "))
    });
    let dump = |table: &str| database.sql(&format!("SELECT {shown} FROM {table} ORDER BY id"));
    lab.expect(|| dump(&copy), dump(name)?)?;
    database.sql(&insert(name, columns, 4))?;
    lab.expect(|| dump(&copy), dump(name)?)?;
    let polled = format!("{name}_polled");
    database.sql(&create(&polled, columns))?;
    let polling =
        json!({ "table.whitelist": name, "mode": "incrementing", "incrementing.column.name": "id" });
    lab.api.put(&polled, merged(merged(jdbc(database, "jdbc-source"), polling), both.clone()))?;
    let keyed = json!({ "pk.mode": "record_value", "pk.fields": "id", "delete.enabled": false });
    lab.api.put("out", merged(merged(mirror_into(database, name, &polled), keyed), both))?;
    lab.expect(|| dump(&polled), dump(name)?)
}

pub fn of_postgres(session: &mut Session, lab: &mut Lab, postgres: &Postgres, mariadb: &Mysql) {
    for (name, converter) in [
        ("json", "JsonConverter"),
        ("avro", "AvroConverter"),
        ("json_schema", "JsonSchemaConverter"),
        ("protobuf", "ProtobufConverter"),
    ] {
        lab.check(session, &format!("postgres: every type arrives exactly through {converter}"), |lab| {
            postgres.sql(POSTGRES_TYPES)?;
            // Protobuf has no null array, and tells no meaning of a plain number or of bytes.
            let is_carried = |kind: &str| {
                name != "protobuf"
                    || !(kind.ends_with("[]")
                        || ["timestamp", "timestamp(3)", "interval", "bit(10)"].contains(&kind))
            };
            let rare = RARE.iter().filter(|it| name == "json" || (name == "avro" && !it.0.contains("-2")));
            let columns =
                Vec::from_iter(OF_POSTGRES.iter().chain(rare).filter(|it| is_carried(it.0)).copied());
            round_trip(
                lab,
                postgres,
                &format!("all_{name}"),
                &columns,
                "*",
                [json!({}), json!({ "key.converter": converter, "value.converter": converter })],
            )
        });
    }
    lab.check(session, "postgres: types arrive exactly in a table that MariaDB is given", |lab| {
        let columns = Vec::from_iter([3, 6, 7, 8, 11, 13, 16, 18, 20, 31].map(|place| OF_POSTGRES[place]));
        postgres.sql(&[create("abroad", &columns), insert("abroad", &columns, 1)].concat())?;
        lab.api.put("in", capture_of(postgres, "abroad", "abroad"))?;
        lab.api.put("out", mirror_into(mariadb, "abroad.public.abroad", "abroad"))?;
        let expected = [
            "9223372036854775807\t-12345678901234567890.0123456789\t1.500000000000000000000000000000\ta\t\"b\"\\ \
                 ' 河川 🌊\nc\t00FF80",
            "23:59:59.999999\t1969-12-31 23:59:59.999999\t2024-01-31 04:00:00.120000",
            r#"{"b": 1.50,  "a": [null]}"#,
            r#"["a,b","NULL","","\"\\{}"]"#,
        ];
        lab.expect(|| mariadb.sql("SELECT c0, c1, c2, c3, HEX(c4), c5, c6, c7, c8, c9 FROM abroad WHERE id = 1"), expected.join("\t"))
    });
    lab.check(session, "postgres: what cannot be carried fails by name", |lab| {
        postgres.sql("CREATE TABLE odd (id int PRIMARY KEY, shape circle, amount numeric, grid int[], wait interval); \
                      INSERT INTO odd VALUES (1, '((0,0),1)', 'NaN'), (2, NULL, 1); INSERT INTO odd (id, grid) VALUES (3, '{{1},{2}}'); \
                      INSERT INTO odd (id, wait) VALUES (4, '1 month');")?;
        let mut config = merged(capture_of(postgres, "odd", "odd"), bare_json());
        let steps = [
            (json!({}), ["public.odd.shape", "circle"]),
            (json!({ "include.unknown.datatypes": true }), ["public.odd.amount", "NaN"]),
            (json!({ "decimal.handling.mode": "string" }), ["public.odd.grid", "one dimension"]),
            (json!({ "column.exclude.list": "public.odd.grid" }), ["public.odd.wait", "months"]),
        ];
        for (more, words) in steps {
            config = merged(config, more);
            lab.api.put("odd", config.clone()).and_then(|()| lab.expect_failure("odd", &words))?;
        }
        lab.api.put("odd", merged(config, json!({ "interval.handling.mode": "string" })))?;
        let last = || Ok(lab.values("odd.public.odd")?.pop().unwrap_or_default()["after"].take());
        lab.expect(last, json!({ "id": 4, "shape": null, "amount": null, "wait": "P0Y1M0DT0H0M0S" }))
    });
}

pub fn of_mysql(session: &mut Session, lab: &mut Lab, name: &str, database: &Mysql, postgres: &Postgres) {
    lab.check(
        session,
        &format!("{name}: every type arrives exactly, and the same from the snapshot and the log"),
        |lab| {
            let shown = |(place, (kind, ..)): (usize, &(&str, &str, &str))| match *kind {
                "FLOAT" => format!("c{place} + 0e0"),
                _ => format!("HEX(CONCAT(c{place}))"),
            };
            let (table, shown) =
                (format!("all_{name}"), Vec::from_iter(OF_MYSQL.iter().enumerate().map(shown)).join(", "));
            round_trip(
                lab,
                database,
                &table,
                OF_MYSQL,
                &shown,
                [json!({ "bigint.unsigned.handling.mode": "precise" }), json!({})],
            )?;
            let mut events = lab.values(&format!("{table}.shop.{table}"))?;
            events.iter_mut().for_each(|it| it["payload"]["after"]["id"] = 0.into());
            (0..3).try_for_each(|row| {
                same(&events[row]["schema"], &events[row + 3]["schema"])
                    .and(same(&events[row]["payload"]["after"], &events[row + 3]["payload"]["after"]))
            })
        },
    );
    lab.check(session, &format!("{name}: types arrive exactly in a table that PostgreSQL is given"), |lab| {
  let table = format!("abroad_{name}");
  let columns = Vec::from_iter([3, 7, 9, 11, 12, 15, 16, 18, 22, 23, 25, 28, 30, 31].map(|place| OF_MYSQL[place]));
  let columns = Vec::from_iter(columns.into_iter().map(|it| if it.0 == "TIME(6)" { (it.0, it.2, it.2) } else { it }));
  database.sql(&[create(&table, &columns), insert(&table, &columns, 1)].concat())?;
  lab.api.put("in", merged(capture_of(database, &table, &table), json!({ "bigint.unsigned.handling.mode": "precise" })))?;
  lab.api.put("out", mirror_into(postgres, &format!("{table}.shop.{table}"), &table))?;
  let expected = [
   "1\t-8388608\t4294967295\t18446744073709551615\t0.1\t-12345678901234567890123456789012345.000000000000000000000000000001",
   "100000000011\t河川 🌊 \\ '\té€\t\\x00ff\té,b\t1000-01-01\t23:59:59.999999",
   "2024-03-10 02:30:00.000001\t2038-01-19 03:14:07.12+00",
  ];
  lab.expect(|| postgres.sql(&format!("SET datestyle = ISO; SET timezone = UTC; SELECT * FROM {table} WHERE id = 1")), expected.join("\t"))
 });
    if name == "mariadb" {
        lab.check(session, "mariadb: a UUID fails by name, also without a snapshot", |lab| {
            database.sql("CREATE TABLE disguised (id INT PRIMARY KEY, own UUID)")?;
            lab.api.put(
                "in-uuid",
                merged(capture_of(database, "disguised", "disguised"), json!({ "snapshot.mode": "no_data" })),
            )?;
            lab.expect_failure("in-uuid", &["shop.disguised.own", "uuid"])
        });
    }
    lab.check(session, &format!("{name}: what cannot be carried fails by name"), |lab| {
        database.sql("SET sql_mode = ''; CREATE TABLE odd (id INT PRIMARY KEY, shape POINT, day DATE, big BIGINT UNSIGNED); \
                      INSERT INTO odd VALUES (1, NULL, '0000-00-00', 0), (2, NULL, NULL, 18446744073709551615);")?;
        let steps = [("none", ["shop.odd.shape", "geometry"]), ("shop.odd.shape", ["shop.odd.day", "0000-00-00"]), ("shop.odd.(shape|day)", ["shop.odd.big", "precise"])];
        steps.into_iter().try_for_each(|(excluded, words)| {
            lab.api.put("odd", merged(capture_of(database, &format!("odd_{name}"), "odd"), json!({ "column.exclude.list": excluded })))?;
            lab.expect_failure("odd", &words)
        })
    });
}
