//! Reading state and metrics from the application.

use kasen_streams::{QueryError, Windows};

use super::*;

#[tokio::test]
async fn each_instance_answers_for_its_keys_and_names_the_owner_of_the_others() {
    let lab = Lab::new(4).await;
    let (topology, (sums, windows)) = built(|builder| {
        let stream = builder.stream(&numbers("in")).threads(3);
        let windows =
            stream.key_by(|_, value| value % 2).window(Windows::tumbling(ms(50)).grace(ms(1000))).count();
        (stream.reduce(|a, b| a + b).view(), windows.view())
    });
    let instances = [start(topology.clone(), lab.config("a")).await, start(topology, lab.config("b")).await];
    for instance in &instances {
        await_running(instance, 4).await;
    }
    lab.feed(0..100).await;
    let expected = BTreeMap::from_iter(running_sums(0..100).into_iter().map(|(key, sums)| (key, sums[4])));
    let scan =
        || instances.iter().flat_map(|instance| instance.scan(&sums).unwrap()).map(Result::unwrap).collect();
    await_equal(expected.clone(), async || scan()).await;
    for (key, sum) in &expected {
        let local =
            instances.iter().position(|instance| instance.owner(&sums, key).unwrap().is_local).unwrap();
        assert_eq!(instances[local].get(&sums, key).unwrap(), Some(*sum));
        let Err(QueryError::Elsewhere(owner)) = instances[1 - local].get(&sums, key) else {
            panic!("both have {key}")
        };
        assert_eq!(owner.address, ["a", "b"][local]);
    }
    let owners = instances[1].owners(&sums).unwrap();
    assert_eq!(
        Vec::from_iter(owners.iter().map(|it| (&*it.address, it.is_local))),
        [("a", false), ("b", true)]
    );
    let of_odd = || {
        instances
            .iter()
            .flat_map(|it| it.windows(&windows, &1))
            .flatten()
            .map(|(it, count)| (it.window.start, count))
            .collect()
    };
    await_equal(vec![(0, 25), (50, 25)], async || of_odd()).await;

    instances[0].stop().await.unwrap();
    assert!(matches!(instances[0].get(&sums, &key(0)), Err(QueryError::NotReady)));
}

#[tokio::test]
async fn a_query_sees_nothing_that_is_not_committed() {
    let lab = Lab::new(1).await;
    lab.run_sums(lab.config("a"), 0..20).await.stop().await.unwrap();
    let (topology, view) = built(|builder| {
        let sums = builder.stream(&numbers("in")).reduce(|a, b| a + b).named("sums");
        sums.to(&numbers("out"));
        sums.view()
    });
    let mut config = lab.config("a");
    (config.commit_interval, config.transaction_timeout) =
        (Duration::from_secs(300), Duration::from_secs(600));
    let application = start(topology, config).await;
    await_running(&application, 1).await;
    lab.send([(None, "in", key(3), "100".into(), 0), (None, "in", "new".into(), "1".into(), 0)]).await;
    await_equal(22, async || lab.read("out", Isolation::ReadUncommitted).await.len()).await;
    assert_eq!([key(3), "new".into()].map(|key| application.get(&view, &key).unwrap()), [Some(3), None]);
    assert_eq!(application.scan(&view).unwrap().count(), 20);
}

#[tokio::test]
async fn a_global_table_is_whole_before_any_record_is_joined_and_is_followed_on_every_instance() {
    let lab = Lab::new(2).await;
    lab.create("rows", 3).await;
    lab.send((0..2000).map(|number| (None, "rows", number.to_string(), (number * 10).to_string(), 0))).await;
    lab.feed(1990..2000).await;
    let (topology, view) = built(|builder| {
        let rows = builder.global_table(&numbers("rows"));
        builder
            .stream(&numbers("in"))
            .left_join_global(&rows, |_, value| Some(value.to_string()), |_, row| row.unwrap_or(-1))
            .to(&numbers("out"));
        rows.view()
    });
    let instances =
        [start(topology.clone(), lab.config("a")).await, start(topology.clone(), lab.config("b")).await];
    await_equal(BTreeMap::from_iter((1990..2000).map(|it| (key(it), vec![it * 10]))), async || {
        lab.history("out").await
    })
    .await;

    instances[1].stop().await.unwrap();
    let producer = Producer::new(&lab.client, Default::default()).unwrap();
    producer.send(Record::new("rows").key("7")).await.unwrap();
    producer.send(Record::new("rows").key("8").value("1")).await.unwrap();
    producer.close().await.unwrap();
    for instance in [&instances[0], &start(topology, lab.config("b")).await] {
        let rows = || ["7", "8", "9"].map(|key| instance.get(&view, &key.into()).ok().flatten());
        await_equal([None, Some(1), Some(90)], async || rows()).await;
        assert_eq!(instance.scan(&view).unwrap().count(), 1999);
    }
}

#[tokio::test]
async fn operators_report_their_work_their_time_and_their_state() {
    let lab = Lab::new(2).await;
    let (topology, ()) = built(|builder| {
        let slow = builder.stream(&numbers("in")).inspect(|_, _| std::thread::sleep(ms(2))).named("slow");
        slow.window(Windows::tumbling(ms(1000))).count().named("windows");
    });
    let application = start(topology, lab.config_with_store("a")).await;
    await_running(&application, 2).await;
    lab.feed(0..400).await;
    let operator = |name| application.metrics().operator(name).unwrap().clone();
    until("a rate", async || Some(operator("slow")).filter(|slow| slow.rate > 0.0).ok_or(())).await;
    await_equal(400, async || operator("windows").records).await;
    application.snapshot().await.unwrap();
    let (slow, windows) = (operator("slow"), operator("windows"));
    assert!(slow.busy >= ms(500), "{slow:?}");
    assert_eq!((slow.watermark, slow.state_bytes, slow.snapshot_age), (None, 0, None));
    assert!(windows.watermark.is_some_and(|time| (380..399).contains(&time)), "{windows:?}");
    assert!(
        (20 * 20..20 * 40).contains(&windows.state_bytes) && windows.snapshot_age.is_some(),
        "{windows:?}"
    );

    let members = lab.admin().describe_group("app").await.unwrap().members;
    assert_eq!(
        members[0].assignment,
        [0, 1].map(|number| TopicPartition::new("in", number)),
        "Kafka's tools see a consumer"
    );
}
