use kasen_streams::codec::{Nullable, Printed};
use kasen_streams::{JoinWindow, Partitioning, Topology, Windows};

use super::*;

fn built(build: impl FnOnce(&Builder)) -> kasen_streams::Result<Topology> {
    let builder = Builder::new();
    build(&builder);
    builder.build()
}

#[test]
fn a_topology_prints_as_text_and_as_a_diagram() {
    let topology = built(|builder| {
        let stream = builder.stream(&numbers("in")).key_by(|_, value| value.to_string());
        stream.reduce(|a, b| a + b).named("sums").threads(4).to(&numbers("out"));
    });
    let text = "\
stage in
  read-1: read, in
  key-by-1: key-by <- read-1
  sums-repartition-write: write <- key-by-1
stage sums-repartition, on 4 threads for each partition
  sums-repartition: repartition <- sums-repartition-write
  sums: reduce, stateful <- sums-repartition
  write-1: write, out <- sums
";
    assert_eq!(topology.as_ref().unwrap().to_string(), text);
    let diagram = "\
flowchart TD
  subgraph s0 [\"stage in\"]
    n0[\"read-1: read, in\"]
    n1[\"key-by-1: key-by\"]
    n4[\"sums-repartition-write: write\"]
  end
  subgraph s1 [\"stage sums-repartition\"]
    n3[\"sums-repartition: repartition\"]
    n2[\"sums: reduce, stateful\"]
    n5[\"write-1: write, out\"]
  end
  n0 --> n1
  n3 --> n2
  n4 -.-> n3
  n1 --> n4
  n2 --> n5
";
    assert_eq!(topology.unwrap().to_mermaid(), diagram);
}

#[test]
fn a_repartition_is_added_only_where_keys_may_be_in_the_wrong_place() {
    fn printed(name: &str) -> Topic<String, i64> {
        Topic::new(name, Printed, Json)
    }
    type Case = (&'static str, usize, fn(&Builder));
    let cases: [Case; 10] = [
        ("values change", 0, |it| {
            drop(it.stream(&numbers("a")).map_values(|v| v).filter(|_, _| true).count())
        }),
        ("keys change, with no state after", 0, |it| {
            it.stream(&numbers("a")).key_by(|k, _| k.clone()).to(&numbers("b"))
        }),
        ("keys change twice", 1, |it| {
            drop(it.stream(&numbers("a")).map(|k, v| (k, v)).key_by(|_, v| *v).count())
        }),
        ("keys may be null", 1, |it| {
            drop(it.stream(&Topic::<_, i64>::new("a", Nullable(Text), Json)).count())
        }),
        ("a join of like keys", 0, |it| {
            drop(it.stream(&numbers("a")).join_table(&it.table(&numbers("b")), |a, _| a))
        }),
        ("keys of another format", 1, |it| {
            drop(it.stream(&printed("a")).join_table(&it.table(&numbers("b")), |a, _| a))
        }),
        ("tables of other formats", 1, |it| {
            drop(it.table(&printed("a")).join(&it.table(&numbers("b")), |a, _| a))
        }),
        ("one side has new keys", 1, |it| {
            it.stream(&numbers("a")).map(|k, v| (k, v)).join(
                &it.stream(&numbers("b")),
                JoinWindow::within(ms(1)),
                |a, _| a,
            );
        }),
        ("the user's own is used again", 1, |it| {
            let placed = it.stream(&numbers("a")).map(|k, v| (k, v)).repartition(4, Partitioning::hash());
            placed.join_table(&placed.count(), |a, _| a).window(Windows::tumbling(ms(1))).count();
        }),
        ("a global table", 0, |it| {
            it.stream(&numbers("a")).map(|k, v| (k, v)).join_global(
                &it.global_table(&numbers("b")),
                |_, _| None,
                |a, _| a,
            );
        }),
    ];
    for (name, repartitions, build) in cases {
        assert_eq!(
            built(build).unwrap().to_string().matches(": repartition").count(),
            repartitions,
            "{name}"
        );
    }
}

#[test]
fn mistakes_are_refused_with_their_remedy() {
    type Case = (&'static str, fn(&Builder));
    let cases: [Case; 9] = [
        ("reads no topic", |_| {}),
        ("topic a is read twice", |it| drop((it.stream(&numbers("a")), it.table(&numbers("a"))))),
        ("a topic is named \"a b\"", |it| drop(it.stream(&numbers("a b")))),
        ("an operator's name is \"x\\\"]\"", |it| drop(it.stream(&numbers("a")).named("x\"]"))),
        ("two operators are named x", |it| drop(it.stream(&numbers("a")).named("x").count().named("x"))),
        ("threads must be from 1", |it| drop(it.stream(&numbers("a")).threads(0))),
        ("from 1 to 1024 partitions", |it| {
            drop(it.stream(&numbers("a")).repartition(0, Partitioning::hash()))
        }),
        ("windows must advance", |it| {
            drop(it.stream(&numbers("a")).window(Windows::tumbling(ms(0))).count())
        }),
        ("windows must advance", |it| {
            drop(it.stream(&numbers("a")).window(Windows::hopping(ms(1 << 30), ms(1))).count())
        }),
    ];
    for (message, build) in cases {
        assert_mentions(built(build).unwrap_err(), &[message]);
    }
}
