//! The files.

use super::*;
use crate::security::node_with;

#[test]
fn every_view_is_one_page_that_needs_no_login() {
    let node = node_with(&[]);
    let page = get("/ui/").on(&node).body;
    for path in ["/ui", "/ui/", "/ui/topics/orders.v1/records?from=oldest", "/ui/assets/index.html"] {
        let answer = get(path).on(&node);
        assert_eq!((answer.status, &answer.body), (200, &page), "{path}");
        assert_mentions(
            &answer.head,
            &["text/html", "default-src 'self'", "require-trusted-types-for 'script'"],
        );
    }
    let linked = Vec::from_iter(page.split('"').filter(|it| it.starts_with("/ui/assets/")));
    assert!(!linked.is_empty(), "{page}");
    for path in linked {
        let answer = get(path).on(&node);
        assert!(answer.status == 200 && !answer.head.contains("octet-stream"), "{path}: {}", answer.head);
    }
    for path in ["/ui/assets/none.js", "/ui/assets/../Cargo.toml"] {
        refused(get(path).on(&node), 404, "no such file");
    }
}

#[test]
fn only_a_browser_is_led_from_the_root_to_the_console() {
    let node = node_with(&[]);
    let answer = get("/").with("accept", "text/html,application/xhtml+xml,*/*;q=0.8").on(&node);
    assert_eq!(answer.status, 307);
    assert_mentions(&answer.head, &["location: /ui/"]);
    for accept in ["*/*", "application/json", "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"] {
        assert_eq!(get("/").with("accept", accept).on(&node).status, 401);
        assert!(ok(get("/").with("accept", accept).by("bob").on(&node))["kafka_cluster_id"].is_string());
    }
}

#[test]
fn a_node_without_the_service_has_no_console() {
    let node = Node::with(&[("services", "connect")]);
    assert_eq!(["/ui/", "/api/v1/flow"].map(|path| get(path).on(&node).status), [404, 404]);
    assert_eq!(get("/").with("accept", "text/html").on(&node).status, 200);
}

#[test]
#[cfg(target_os = "linux")]
fn it_takes_a_thread_only_once_it_is_used_and_wakes_no_other_service() {
    let node = shop(1);
    let threads = || {
        let all = std::fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
        let names = all.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("comm")).ok());
        names.filter(|it| it.starts_with("kasen-service")).count()
    };
    assert_eq!((get("/ui/").on(&node).status, threads()), (200, 0));
    node.connect().produce("orders", 0, batch(&["\0\0\0\0\u{1}"]));
    ok(get(RECORDS).on(&node));
    ok(get("/api/v1/flow").on(&node));
    assert_eq!(threads(), 1);
}
