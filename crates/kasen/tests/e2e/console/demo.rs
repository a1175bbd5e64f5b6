//! `kasen demo`.

use std::fs;

use rustix::process::Signal;
use tempfile::TempDir;

use super::*;

fn demo(home: &TempDir, arguments: &[&str]) -> Process {
    Process::spawn(kasen().current_dir(home).env("TMPDIR", home.path()).arg("demo").args(arguments))
}

#[test]
fn it_shows_a_whole_pipeline_with_a_fault_and_leaves_nothing_behind() {
    let home = TempDir::new().unwrap();
    let mut demo = demo(&home, &[]);
    let welcome = demo.ready_line();
    let url = welcome.split_whitespace().find_map(|it| it.strip_suffix("/ui/")).unwrap();
    let ask = |path| ok(get(path).try_at(url).unwrap());

    let expected = [
        "source:website topic:pageviews",
        "topic:pageviews group:analytics",
        "topic:orders group:billing",
        "topic:orders group:shipping",
        "topic:orders query",
        "query topic:possible-fraud",
        "topic:possible-fraud sink:fraud-report",
    ];
    retry("data flows all the way", || {
        let graph = ask("/api/v1/flow");
        let end =
            |id: &Value| id.as_str().filter(|it| !it.starts_with("query:")).unwrap_or("query").to_owned();
        let edges = graph["edges"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", end(&it["from"]), end(&it["to"])));
        let edges = Vec::from_iter(edges);
        let is_whole =
            edges.len() == expected.len() && expected.iter().all(|it| edges.contains(&it.to_string()));
        if is_whole { Ok(()) } else { Err(graph.to_string()) }
    });
    assert_eq!(ask(RECORDS)["records"][0]["value"]["format"], "avro");
    let skew = ask("/api/v1/topics/orders/skew");
    assert_eq!((&skew["cause"], &skew["keys"][0]["key"]), (&json!("hot_key"), &json!("megamart")));
    eventually("billing is found to lag", || {
        each(&ask("/api/v1/findings")["findings"], "/subject/name")
            .as_array()
            .unwrap()
            .contains(&json!("billing"))
    });

    demo.signal(Signal::INT);
    assert_eq!(demo.wait().code(), Some(0));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn a_demo_that_cannot_be_set_up_says_why_and_cleans_up() {
    let home = TempDir::new().unwrap();
    let mut demo = demo(&home, &["--override", "http.listeners="]);
    assert_eq!(demo.wait().code(), Some(1));
    assert_mentions(&demo.stderr(), &["needs a Kafka listener and an HTTP listener"]);
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}
