//! Requests that a browser sends for another site's page.

use super::{TOPICS, create, topic_names};
use crate::harness::web::get;
use crate::harness::*;
use crate::security::node_with;

#[test]
fn a_page_from_another_origin_cannot_act_on_an_open_node() {
    let node = Node::with(&[("http.allowed.hosts", "Kasen.example")]);
    let own = node.http_url().unwrap();
    let port = own.rsplit(':').next().unwrap();
    let rebound = format!("evil.example:{port}");
    let refused = [
        create("a").with("origin", "https://evil.example"),
        create("a").with("origin", "null"),
        create("a").with("origin", "http://127.0.0.1:1"),
        create("a").with("origin", format!("{own}.evil.example")),
        create("a").with("origin", "https://kasen.example:8443"),
        create("a").with("sec-fetch-site", "cross-site"),
        create("a").with("host", &rebound).with("origin", format!("http://{rebound}")),
        get(TOPICS).with("host", &rebound),
        get(TOPICS).with("host", "localhost.evil.example"),
        get("/metrics").with("host", &rebound),
    ];
    for call in refused {
        let answer = call.on(&node);
        assert_eq!(answer.status, 403, "{:?}", call.headers);
        assert_mentions(&answer.body, &["http.allowed.hosts"]);
    }
    assert_eq!(topic_names(get(TOPICS), &node), [""; 0]);

    let accepted = [
        create("b").with("origin", own),
        create("c")
            .with("host", format!("localhost:{port}"))
            .with("origin", format!("http://localhost:{port}")),
        create("d").with("host", format!("[::1]:{port}")),
        create("e").with("host", "kasen.example").with("origin", "https://kasen.example"),
        create("f").with("origin", "https://kasen.example"),
    ];
    for call in accepted {
        let answer = call.on(&node);
        assert_eq!(answer.status, 201, "{:?}", call.headers);
        assert_mentions(&answer.head, &["x-frame-options: DENY"]);
    }
}

#[test]
fn a_login_that_the_browser_remembers_does_not_serve_another_origin() {
    let node = node_with(&[]);
    assert_eq!(create("a").by("admin").with("origin", "https://evil.example").on(&node).status, 403);
    assert_eq!(create("a").by("admin").with("host", "any.example").on(&node).status, 201);
}
