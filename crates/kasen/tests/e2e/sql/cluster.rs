//! Three nodes, which share the work and may fail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::*;

const KEYS: i64 = 12;
const BATCH: i64 = 240;
const PIPELINE: &str = "
    CREATE STREAM orders (id STRING KEY, shop STRING) WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'JSON', PARTITIONS = 3);
    CREATE STREAM payments (id STRING KEY, amount BIGINT) WITH (KAFKA_TOPIC = 'payments', VALUE_FORMAT = 'JSON', PARTITIONS = 3);
    CREATE TABLE sales AS SELECT shop, COUNT(*) AS n, SUM(amount) AS total
    FROM orders o JOIN payments p WITHIN 1 SECOND GRACE PERIOD 1 HOUR ON o.id = p.id
    WINDOW TUMBLING (SIZE 100 MILLISECONDS, GRACE PERIOD 1 HOUR) GROUP BY shop;";

fn three_nodes() -> Cluster {
    let replicated = [("default.replication.factor", "3"), ("min.insync.replicas", "2")];
    Cluster::builder().combined(&[1, 2, 3]).short_timeouts().set_all(&settings()).set_all(&replicated).start()
}

fn feed(cluster: &Cluster, numbers: Range<i64>) {
    let records =
        |value: fn(i64) -> Value| numbers.clone().map(move |it| (it.to_string(), value(it).to_string(), it));
    send(&cluster.bootstrap(), "orders", records(|it| json!({ "shop": format!("s{}", it % KEYS) })));
    send(&cluster.bootstrap(), "payments", records(|it| json!({ "amount": it })));
}

/// By shop and window: the count and the sum.
type Sales = BTreeMap<(String, i64), (i64, i64)>;

fn expected(count: i64) -> Sales {
    let mut sales = Sales::new();
    for number in 0..count {
        let (n, total) = sales.entry((format!("s{}", number % KEYS), number / 100 * 100)).or_default();
        (*n, *total) = (*n + 1, *total + number);
    }
    sales
}

/// The last update of each window. Each update must count one more than the one before it.
fn written(cluster: &Cluster) -> Sales {
    let mut sales = Sales::new();
    for record in committed(&cluster.bootstrap(), "SALES") {
        let (key, value) =
            (record.key.unwrap(), serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap());
        let (shop, start) = key.split_last_chunk().unwrap();
        let last =
            sales.entry((String::from_utf8(shop.into()).unwrap(), i64::from_be_bytes(*start))).or_default();
        assert_eq!(value["N"], last.0 + 1);
        *last = (last.0 + 1, value["TOTAL"].as_i64().unwrap());
    }
    sales
}

fn as_rows(sales: &Sales, shop: Option<&str>) -> Value {
    let wanted = sales.iter().filter(|((it, _), _)| shop.is_none_or(|shop| it == shop));
    let mut rows =
        Vec::from_iter(wanted.map(|((shop, start), (n, total))| json!([shop, start, start + 100, n, total])));
    rows.sort_by_key(Value::to_string);
    rows.into()
}

fn await_work_on(node: &Node, ids: &[i32]) {
    retry("every node has a share", || {
        let tasks = run(node, "EXPLAIN ctas_sales_0;")["queryDescription"]["tasksMetadata"].take();
        let busy = BTreeSet::from_iter(
            tasks.as_array().unwrap().iter().map(|it| it["node"].as_i64().unwrap() as i32),
        );
        if busy.iter().eq(ids) { Ok(()) } else { Err(tasks.to_string()) }
    });
}

#[test]
fn a_windowed_join_and_aggregate_stays_exact_while_each_node_is_killed() {
    let mut cluster = three_nodes();
    // A topic that the statement made would be compacted.
    cluster.create_topic("SALES", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], &[]);
    run(&cluster[1], PIPELINE);
    let mut fed = 0;
    let mut feed_more = |cluster: &Cluster| {
        feed(cluster, fed..fed + BATCH);
        fed += BATCH;
        fed
    };
    for victim in [1, 2, 3] {
        let others = Vec::from_iter([1, 2, 3].into_iter().filter(|id| *id != victim));
        await_work_on(&cluster[others[0]], &[1, 2, 3]);
        // It dies with this work under way.
        feed_more(&cluster);
        cluster.kill(victim);
        let sales = expected(feed_more(&cluster));
        others.iter().for_each(|id| await_rows(&cluster[*id], "SELECT * FROM sales;", as_rows(&sales, None)));
        cluster.restart(victim);
    }
    await_work_on(&cluster[1], &[1, 2, 3]);
    let sales = expected(feed_more(&cluster));
    eventually("the topic has every update", || written(&cluster) == sales);
    for (id, shop) in [1, 2, 3].into_iter().flat_map(|id| (0..KEYS).map(move |shop| (id, format!("s{shop}"))))
    {
        await_rows(
            &cluster[id],
            &format!("SELECT * FROM sales WHERE shop = '{shop}';"),
            as_rows(&sales, Some(&shop)),
        );
    }
}

#[test]
fn every_node_knows_a_statement_at_once_and_one_of_two_rivals_wins() {
    let cluster = three_nodes();
    run(&cluster[1], ORDERS);
    let create = |id: i32| request("/ksql", TOTALS).try_at(cluster[id].http_url().unwrap()).unwrap().status;
    let mut statuses = std::thread::scope(|scope| {
        [2, 3].map(|id| scope.spawn(move || create(id))).map(|it| it.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400]);
    let (live, id) = Live::query(&cluster[2], "SELECT * FROM totals EMIT CHANGES;");
    assert_eq!(column(&run(&cluster[1], "SHOW QUERIES;")["queries"], "id"), json!(["CTAS_TOTALS_0", id]));
    run(&cluster[3], &format!("TERMINATE {id};"));
    assert_eq!(live.rest(), "");
}

#[test]
fn only_the_nodes_with_the_service_run_queries() {
    let builder = Cluster::builder().combined(&[1]).brokers(&[2]).set_all(&settings());
    let cluster = builder.set_on(1, "services", "registry").start();
    run(&cluster[2], PIPELINE);
    feed(&cluster, 0..BATCH);
    await_rows(&cluster[2], "SELECT * FROM sales;", as_rows(&expected(BATCH), None));
    await_work_on(&cluster[2], &[2]);
}
