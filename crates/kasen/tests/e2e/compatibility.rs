//! The manual's table of APIs is what the binary advertises.

use kasen_wire::ApiKey;
use kasen_wire::messages::ApiVersionsRequest;

use crate::harness::*;

const MANUAL: &str = include_str!("../../../../docs/compatibility.md");

fn section(heading: &str) -> &'static str {
    MANUAL.split("\n## ").find(|section| section.starts_with(heading)).unwrap()
}

#[test]
fn the_manual_lists_exactly_the_advertised_apis() {
    let node = Node::start();
    let mut advertised = node.connect().call(0, &ApiVersionsRequest::default()).api_keys;
    advertised.sort_by_key(|api| api.api_key);

    let unserved: Vec<_> = section("Not served").split([' ', ',']).collect();
    let mut rows = Vec::new();
    for api in advertised {
        let (key, oldest, newest) =
            (ApiKey::from_i16(api.api_key).unwrap(), api.min_version, api.max_version);
        let versions = if oldest == newest { oldest.to_string() } else { format!("{oldest}-{newest}") };
        rows.push(format!("| {} | {key} | {versions} |", key.code()));
        assert!(!unserved.contains(&key.name()), "{key} is listed as not served");

        let kafka_oldest = if key == ApiKey::Produce { 0 } else { *key.versions().start() };
        assert_eq!(
            (oldest, newest),
            (kafka_oldest, *key.versions().end()),
            "{key} lacks some of Kafka's versions"
        );
    }
    let table: Vec<_> = section("Served APIs").lines().filter(|line| line.starts_with('|')).skip(2).collect();
    assert_eq!(table, rows);
}
