//! Several instances.

use super::*;

fn partitions(application: &Application) -> Vec<i32> {
    tasks_in(application, Phase::Running).iter().map(|task| task.partition).collect()
}

#[tokio::test]
async fn a_newcomer_takes_only_its_part_and_only_once_it_has_the_state() {
    let lab = Lab::new(6).await;
    let first = lab.run_sums(lab.config("a"), 0..100).await;
    let second = start(sums(), lab.config("b")).await;
    for instance in [&second, &first] {
        await_running(instance, 3).await;
    }
    let (before, third) = ([partitions(&first), partitions(&second)], start(sums(), lab.config("c")).await);
    lab.feed(100..200).await;
    for instance in [&third, &first, &second] {
        await_running(instance, 2).await;
    }
    for (instance, before) in [&first, &second].into_iter().zip(before) {
        assert!(partitions(instance).iter().all(|partition| before.contains(partition)));
    }
    assert_eq!(restored(&first), (0, 0));
    lab.await_sums(0..200).await;
    assert_eq!(lab.read("out", Isolation::ReadUncommitted).await.len(), 200, "a handover aborts nothing");
}

#[tokio::test]
async fn a_standby_takes_over_with_nothing_left_to_restore() {
    let lab = Lab::new(2).await;
    let [mut first, mut second] = ["a", "b"].map(|name| lab.config(name));
    (first.standbys, second.standbys) = (1, 1);
    let (first, second) = (start(sums(), first).await, start(sums(), second).await);
    for instance in [&first, &second] {
        await_equal([1, 1], async || {
            [Phase::Running, Phase::Standby].map(|phase| tasks_in(instance, phase).len())
        })
        .await;
    }
    let (copy, before) = (tasks_in(&second, Phase::Standby)[0].partition, async || {
        lab.read("app-in-changelog", Isolation::ReadCommitted).await
    });
    let logged =
        async || before().await.iter().filter(|record| record.partition.partition == copy).count() as u64;
    let unread =
        async || logged().await as i64 - second.metrics().tasks[copy as usize].restored_from_changelog as i64;
    lab.feed(0..100).await;
    lab.await_sums(0..100).await;
    // It may have written the task's first checkpoint itself.
    until("the standby", async || Some(unread().await).filter(|unread| *unread <= 1).ok_or(())).await;

    let read_before = restored(&second).1;
    first.stop().await.unwrap();
    await_running(&second, 2).await;
    assert!(restored(&second).1 <= read_before + 1);
    lab.feed(100..200).await;
    lab.await_sums(0..200).await;
}

#[tokio::test]
async fn instances_share_a_directory_and_drop_state_that_has_moved_away() {
    let lab = Lab::new(2).await;
    let mut config = lab.config("both");
    config.keep_unused_state = Duration::ZERO;
    let first = lab.run_sums(config.clone(), 0..100).await;
    let shelves = || std::fs::read_dir(lab.path("both/app/0/state-1/keyspaces")).unwrap().count();
    let (before, second) = (shelves(), start(sums(), config).await);
    await_running(&second, 1).await;
    await_equal(before - 1, async || shelves()).await;
    second.stop().await.unwrap();
    lab.feed(100..200).await;
    lab.await_sums(0..200).await;
    assert!(restored(&first).1 > 0);
}

#[tokio::test]
async fn a_foreign_key_join_settles_on_the_right_rows_whatever_overtakes_what() {
    let lab = Lab::new(3).await;
    lab.create("prices", 2).await;
    let (topology, view) = built(|builder| {
        let (orders, prices) = (builder.table(&numbers("in")), builder.table(&numbers("prices")));
        orders
            .join_foreign(
                &prices,
                |_, order| (order % 11 != 0).then(|| key(order % 7)),
                |order, price| order + price,
            )
            .view()
    });
    let application = start(topology, lab.config("a")).await;
    for round in 0..10 {
        lab.send(
            (0..5).map(|number| (None, "prices", key(number), (1000 * (round + number)).to_string(), 0)),
        )
        .await;
        lab.feed(round * 50..(round + 1) * 50).await;
    }
    let rows = (480..500)
        .filter(|order| order % 11 != 0 && order % 7 < 5)
        .map(|order| (key(order), order + 1000 * (9 + order % 7)));
    let scan = || application.scan(&view).ok()?.collect::<Result<BTreeMap<_, _>, _>>().ok();
    await_equal(Some(rows.collect()), async || scan()).await;
}

#[tokio::test]
async fn a_hot_key_sends_little_through_its_repartition() {
    let lab = Lab::new(2).await;
    lab.feed(0..5000).await;
    let (topology, view) = built(|it| {
        it.stream(&numbers("in")).key_by(|_, _| ()).pre_aggregated().reduce(|a, b| a + b).named("hot").view()
    });
    let application = start(topology, lab.config("a")).await;
    await_equal(Some((0..5000).sum()), async || application.get(&view, &()).ok().flatten()).await;
    let operator = |name| application.metrics().operator(name).unwrap().records;
    await_equal(5000, async || operator("hot-local")).await;
    assert!(operator("hot-repartition") < operator("hot-local") / 4);
}
