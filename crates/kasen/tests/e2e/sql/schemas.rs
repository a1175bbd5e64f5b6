//! Formats whose schemas are in the registry.

use super::*;

#[test]
fn schemas_are_registered_and_inferred_in_every_format() {
    let node = node_with_orders(&[]);
    order(&node, &[("a", 1)]);
    for (format, kind) in [("AVRO", "AVRO"), ("JSON_SR", "JSON"), ("PROTOBUF", "PROTOBUF")] {
        let with = format!("WITH (KAFKA_TOPIC = '{format}', FORMAT = '{format}')");
        run(
            &node,
            &format!(
                "CREATE STREAM to_{format} {with} AS SELECT id, STRUCT(n := ARRAY[amount]) AS s, 1.50 AS d FROM orders;"
            ),
        );
        let latest = accepted(get(&format!("/subjects/{format}-value/versions/latest")).on(&node));
        assert_eq!(latest["schemaType"].as_str().unwrap_or("AVRO"), kind);
        run(&node, &format!("CREATE STREAM from_{format} {with};"));
        await_rows(&node, &format!("SELECT * FROM from_{format};"), json!([["a", { "N": [1] }, 1.5]]));
        assert_mentions(
            &request("/query", &format!("PRINT '{format}' FROM BEGINNING LIMIT 1;")).on(&node).body,
            &[r#""S":{"N":[1]}"#],
        );
    }
    run(&node, "DROP STREAM from_avro; DROP STREAM to_avro DELETE TOPIC;");
    assert_eq!(get("/subjects/AVRO-value/versions").on(&node).status, 404);
}

#[test]
fn records_are_read_by_their_own_schemas() {
    let node = Node::with(&settings());
    let register = |fields: Value| {
        let schema = json!({ "type": "record", "name": "Sale", "fields": fields }).to_string();
        accepted(post("/subjects/sales-value/versions", json!({ "schema": schema })).on(&node))["id"]
            .as_i64()
            .unwrap() as u8
    };
    let with = "WITH (KAFKA_TOPIC = 'sales', VALUE_FORMAT = 'AVRO', PARTITIONS = 1";
    refused(&node, &format!("CREATE STREAM sales {with});"), &["no subject sales-value"]);
    assert_eq!(topics(&node).iter().find(|it| *it == "sales"), None);
    let (count, note) = (
        json!({ "name": "count", "type": "int" }),
        json!({ "name": "note", "type": "string", "default": "" }),
    );
    let [old, new] = [register(json!([count])), register(json!([note, count]))];
    run(
        &node,
        &format!("CREATE STREAM sales {with}); CREATE STREAM exact {with}, VALUE_SCHEMA_ID = {old});"),
    );
    let values = [vec![0, 0, 0, 0, old, 2], vec![0, 0, 0, 0, 99, 2], vec![0, 0, 0, 0, new, 2, b'x', 4]];
    send(&node.address(), "sales", values.map(|value| (String::new(), String::from_utf8(value).unwrap(), 0)));
    run(&node, "INSERT INTO exact (`count`) VALUES (3);");
    assert_eq!(rows(&node, "SELECT count, note FROM sales;"), json!([[1, null], [2, "x"], [3, null]]));
    assert_eq!(accepted(get("/subjects/sales-value/versions").on(&node)), json!([1, 2]));
}

#[test]
fn only_the_columns_in_use_are_decoded() {
    let node = Node::with(&settings());
    run(
        &node,
        "CREATE STREAM s (a INT, b INT) WITH (KAFKA_TOPIC = 's', VALUE_FORMAT = 'JSON', PARTITIONS = 1);",
    );
    send(&node.address(), "s", [(String::new(), r#"{"a":1,"b":"many"}"#.into(), 0)]);
    assert_eq!(
        ["a", "a, b"].map(|columns| rows(&node, &format!("SELECT {columns} FROM s;"))),
        [json!([[1]]), json!([])]
    );
}
