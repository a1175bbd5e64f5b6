//! Starting another topology on the same state.

use kasen_streams::{Data, Partitioning, Stream, Windows};
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total {
    sum: i32,
    kind: Kind,
}

#[derive(Clone, Default, Serialize, Deserialize)]
enum Kind {
    #[default]
    Small,
    Large(u8),
}

fn input(builder: &Builder) -> Stream<'_, String, i64> {
    builder.stream(&numbers("in"))
}

fn keeping<A: Data + Default + Sync>(stream: &Stream<'_, String, i64>) {
    stream.aggregate(A::default(), |total, _| total).named("kept");
}

fn rekeyed(builder: &Builder, partitions: i32, partitioning: Partitioning<String>) {
    keeping::<Total>(&input(builder).repartition(partitions, partitioning).named("spread"));
}

#[tokio::test]
async fn a_topology_that_would_misread_the_state_is_refused_with_the_reason() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Renamed {
        total: Option<i32>,
        kind: Kind,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Fewer {
        sum: i32,
        kind: OnlySmall,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    enum OnlySmall {
        #[default]
        Small,
    }
    type Build = fn(&Builder);
    let total: Build = |it| keeping::<Total>(&input(it));
    let cases: [(Build, Build, &[&str]); 12] = [
        (
            total,
            |it| keeping::<String>(&input(it)),
            &["kept has values of {sum: i32, kind: <Large: u8 | Small: unit>}", "as str"],
        ),
        (total, |it| keeping::<Renamed>(&input(it)), &["cannot be read as {total: Option<i32>"]),
        (total, |it| keeping::<Fewer>(&input(it)), &["cannot be read as {sum: i32, kind: <Small: unit>}"]),
        (total, |it| drop(input(it).count().named("kept")), &["kept was an aggregate, and is now a count"]),
        (
            total,
            |it| drop(input(it).count().named("other")),
            &["kept is stored, but no operator has that name"],
        ),
        (
            total,
            |it| rekeyed(it, 2, Partitioning::hash()),
            &["was partitioned by the hash of text, and now is by key group"],
        ),
        (
            |it| drop(input(it).key_by(|_, value| *value).count().named("kept")),
            |it| drop(input(it).key_by(|key, _| key.clone()).count().named("kept")),
            &["kept had keys of i64, and now has str"],
        ),
        (
            |it| drop(input(it).window(Windows::tumbling(ms(10))).count().named("kept")),
            |it| drop(input(it).window(Windows::tumbling(ms(20))).count().named("kept")),
            &["tumbling windows of 10 ms", "tumbling windows of 20 ms"],
        ),
        (
            |it| rekeyed(it, 2, Partitioning::hash()),
            |it| rekeyed(it, 3, Partitioning::hash()),
            &["lies in 2 partitions", "savepoint"],
        ),
        (
            |it| rekeyed(it, 2, Partitioning::range(["k".into()])),
            |it| rekeyed(it, 2, Partitioning::range(["l".into()])),
            &["was partitioned by the rule \"ranges"],
        ),
        (
            |it| drop(input(it).count()),
            |it| drop((input(it).filter(|_, _| false).count(), it.stream(&numbers("more")).count())),
            &["count-1 is only numbered", "named()"],
        ),
        (
            total,
            |it| keeping::<Total>(&it.stream(&numbers("more")).merge(&input(it))),
            &["kept has moved from stage in to more"],
        ),
    ];
    let lab = Lab::new(2).await;
    lab.create("more", 2).await;
    for (number, (old, new, reasons)) in cases.into_iter().enumerate() {
        let mut config = lab.config("a");
        config.application_id = format!("app{number}");
        start(built(old).0, config.clone()).await.stop().await.unwrap();
        let error = Application::start(built(new).0, config.clone()).await.unwrap_err();
        assert!(matches!(error, Error::Incompatible(_)), "{error}");
        assert_mentions(&error.to_string(), reasons);
        start(built(old).0, config).await.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_topology_that_reads_the_state_rightly_takes_over_from_running_instances() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Wider {
        note: Option<String>,
        kind: Kind,
        sum: i64,
    }
    let (old, ()) = built(|builder| {
        let totals = input(builder)
            .aggregate(Total::default(), |total, value| Total { sum: total.sum + value as i32, ..total });
        totals.map_values(|_, total| total.sum.into()).to(&numbers("out"));
    });
    let (new, counts) = built(|builder| {
        let stream = input(builder).filter(|_, _| true);
        let totals = stream
            .aggregate(Wider::default(), |total, value| Wider { sum: total.sum + value, ..total })
            .named("aggregate-1");
        totals.map_values(|_, total| total.sum).to(&numbers("out"));
        stream.count().named("added").view()
    });
    let lab = Lab::new(2).await;
    let earlier = start(old.clone(), lab.config("a")).await;
    lab.feed(0..100).await;
    lab.await_sums(0..100).await;
    let later = start(new, lab.config("b")).await;
    await_running(&later, 2).await;
    await_equal(0, async || earlier.metrics().tasks.len()).await;
    lab.feed(100..120).await;
    lab.await_sums(0..120).await;
    await_equal(Some(1), async || later.get(&counts, &key(0)).unwrap()).await;

    later.stop().await.unwrap();
    assert_mentions(&failure_of(&earlier).await.to_string(), &["added is stored", "cannot be read as"]);
}

#[tokio::test]
async fn a_layout_of_a_later_format_is_refused() {
    let lab = Lab::new(1).await;
    lab.create("app-layout", 1).await;
    lab.send([(None, "app-layout", "layout".into(), r#"{"format":2}"#.into(), 0)]).await;
    assert_mentions(
        &Application::start(sums(), lab.config("a")).await.unwrap_err().to_string(),
        &["format 2", "later"],
    );
}
