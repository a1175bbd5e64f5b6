//! `kasen sql`.

use serde_json::json;

use super::*;
use crate::sql::{ORDERS, TOTALS};

fn sql(node: &Node) -> Command {
    let mut command = kasen();
    command.args(["sql", "--url", node.http_url().unwrap()]);
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

/// As editors on Windows save it.
fn as_saved(text: &str) -> [Vec<u8>; 2] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into()]
}

#[test]
fn scripts_run_from_an_argument_a_file_and_standard_input() {
    let node = Node::with(crate::client::SETTINGS);
    assert_eq!(printed(sql(&node).args(["-e", ORDERS])), "Stream created\n");
    for saved in as_saved("-- one order; no more\nINSERT INTO orders\nVALUES ('河\n川', ${n})") {
        let file = file_of(&saved);
        printed(sql(&node).args(["-d", "n=1", "-f"]).arg(file.path()));
        printed(sql(&node).args(["-d", "n=20"]).stdin(file.reopen().unwrap()));
        printed(
            sql(&node).args(["-e", &format!("DEFINE n = '300'; RUN SCRIPT '{}';", file.path().display())]),
        );
    }
    let query = "SELECT id, amount * 1.0 AS x FROM orders LIMIT 4;";
    let table = "ID      X\n河\\n川  1.0\n河\\n川  20.0\n河\\n川  300.0\n河\\n川  1.0\n(4 rows)\n";
    assert_eq!(printed(sql(&node).args(["-e", query])), table);
    assert_eq!(
        printed(sql(&node).args(["--json", "-e", query])).lines().next(),
        Some(r#"{"ID":"河\n川","X":1.0}"#)
    );
    let changes = "SET 'auto.offset.reset' = 'earliest'; SELECT SUM(amount) AS x FROM orders GROUP BY id HAVING COUNT(*) = 1 EMIT CHANGES LIMIT 2;";
    assert_eq!(
        printed(sql(&node).args(["--json", "-e", changes])),
        "{\"X\":1}\n{\"X\":null,\"@tombstone\":true}\n"
    );
    assert_mentions(
        &printed(sql(&node).args(["-e", "PRINT orders FROM BEGINNING LIMIT 1;"])),
        &[r#"value: {"AMOUNT":1}"#],
    );
}

#[test]
fn every_answer_has_a_form_for_people() {
    let node = Node::with(crate::client::SETTINGS);
    printed(sql(&node).args(["-e", &format!("{ORDERS} {TOTALS} CREATE TYPE t AS ARRAY<INT>;")]));
    let cases: [(&str, &[&str]); 12] = [
        ("SHOW TABLES", &["TOTALS  TOTALS  KAFKA"]),
        ("SHOW TOPICS", &["orders", "1,1"]),
        ("SHOW TOPICS EXTENDED", &["CONSUMERS"]),
        ("SHOW QUERIES", &["CTAS_TOTALS_0  PERSISTENT  RUNNING"]),
        ("SHOW TYPES", &["ARRAY<INTEGER>"]),
        ("SHOW FUNCTIONS", &["TOPK"]),
        ("SET 'auto.offset.reset' = 'earliest'; SHOW PROPERTIES", &["earliest"]),
        ("DEFINE a = 'b'; SHOW VARIABLES", &["A         b"]),
        ("DESCRIBE FUNCTION len", &["LEN(", "INTEGER"]),
        ("DESCRIBE totals EXTENDED", &["ID      STRING   KEY", "Partitions: 2", "WRITTEN BY", "OFFSET"]),
        ("EXPLAIN ctas_totals_0", &["State: RUNNING", "SUM("]),
        ("ASSERT TOPIC orders", &["It holds."]),
    ];
    for (statement, mentions) in cases {
        assert_mentions(&printed(sql(&node).args(["-e", statement])), mentions);
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_does_not_start_with_a_slip_in_it() {
    let node = Node::with(crate::client::SETTINGS);
    let run = |script: String| sql(&node).arg("-f").arg(file_of(script.as_bytes()).path()).output().unwrap();
    assert_fails(run(format!("{ORDERS}\n\nSHOW STREMS;")), &["line 3, column 6"]);
    assert_fails(
        run(format!("{ORDERS}\n\n  DESCRIBE ordres; {TOTALS}")),
        &["line 3, column 12", "did you mean ORDERS?"],
    );
    assert_eq!(printed(sql(&node).args(["-e", "SHOW TABLES"])).lines().count(), 1);
    assert_fails(sql(&node).args(["-f", "missing.sql"]).output().unwrap(), &["cannot read missing.sql"]);
    let looping = file_of(b"");
    std::fs::write(looping.path(), format!("RUN SCRIPT '{}';", looping.path().display())).unwrap();
    assert_fails(sql(&node).arg("-f").arg(looping.path()).output().unwrap(), &["more than 8 deep"]);
}

#[test]
fn the_shell_has_several_lines_completion_live_tables_and_a_history() {
    let (node, home) = (Node::with(crate::client::SETTINGS), tempfile::tempdir().unwrap());
    printed(sql(&node).args(["-e", ORDERS]));
    let open = || {
        let (screen, device) = terminal();
        let mut command = sql(&node);
        command.env("HOME", home.path()).env("TERM", "xterm").stdin(device.try_clone().unwrap());
        (
            screen,
            command.stdout(device.try_clone().unwrap()).stderr(device.try_clone().unwrap()).spawn().unwrap(),
            device,
        )
    };
    // What is typed before a prompt is thrown away.
    let type_in = |screen: &mut File, keys: &str, awaited: &[&str]| {
        screen.write_all(keys.as_bytes()).unwrap();
        let mut shown = Vec::new();
        for text in awaited {
            await_text(screen, &mut shown, text);
            shown.drain(..shown.windows(text.len()).position(|it| it == text.as_bytes()).unwrap());
        }
    };
    let (mut screen, mut shell, _device) = open();
    type_in(&mut screen, "", &["kasen> "]);
    type_in(&mut screen, "DESCRIBE nothing;\r", &["error: line 1, column 10", "kasen> "]);
    type_in(
        &mut screen,
        "SET 'auto.offset.reset' = 'earliest'; SELECT amo\t * 7 AS x\rFROM orde\t\rEMIT CHANGES;\r",
        &["CHANGES;"],
    );
    for (amount, shown) in [(111, "777"), (11_111, "77777")] {
        printed(sql(&node).args(["-e", &format!("INSERT INTO orders VALUES ('a', {amount});")]));
        type_in(&mut screen, "", &[shown]);
    }
    rustix::process::kill_process(rustix::process::Pid::from_child(&shell), rustix::process::Signal::INT)
        .unwrap();
    type_in(&mut screen, "", &["kasen> "]);
    type_in(&mut screen, "exit\r", &[]);
    assert!(shell.wait().unwrap().success());

    let (mut screen, mut shell, _device) = open();
    type_in(&mut screen, "", &["kasen> "]);
    type_in(&mut screen, "\x12nothing\r", &["error: line 1, column 10", "kasen> "]);
    type_in(&mut screen, "\x04", &[]);
    assert!(shell.wait().unwrap().success());
}

#[test]
fn test_cases_run_without_a_cluster() {
    let case = |id: &str, total: i32| {
        let [input, output] = [("orders", "amount", 2), ("TOTALS", "TOTAL", total)].map(
            |(topic, column, value)| json!([{ "topic": topic, "key": "a", "value": { column: value } }]),
        );
        json!({ "id": id, "statements": [ORDERS, TOTALS], "inputs": input, "outputs": output })
    };
    let refusal = json!({ "id": "twice", "statements": [ORDERS, ORDERS], "error": { "phase": "statement", "message": "other words" } });
    let test = |content: &[u8], flags: &[&str]| {
        kasen().args(["sql", "test"]).arg(file_of(content).path()).args(flags).output().unwrap()
    };
    for saved in as_saved(&format!("{}\n\n{refusal}\n", case("right", 2))) {
        let output = test(&saved, &[]);
        assert_eq!(
            (output.status.code(), &*output.stdout),
            (Some(0), &b"PASS right\nPASS twice\n2 passed, 0 failed\n"[..])
        );
        assert_fails(test(&saved, &["--exact-messages"]), &["1 case failed"]);
    }
    let output = test(format!("{}\n{{\"id\": \"x\", \"otputs\": []}}", case("wrong", 3)).as_bytes(), &[]);
    let mentions = [
        "FAIL wrong: record 1 of TOTALS: its value is {\"TOTAL\":2}",
        ":2: it is no case",
        "did you mean outputs?",
        "\n0 passed, 2 failed\n",
    ];
    assert_mentions(str::from_utf8(&output.stdout).unwrap(), &mentions);
    assert_fails(output, &["2 cases failed"]);
    assert_fails(test(b"", &[]), &["no case"]);
}
