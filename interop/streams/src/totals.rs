//! Every kind of state, in a topology whose right output does not depend on the order in which partitions are read.

use std::time::Duration;

use kasen_streams::codec::{Printed, Text};
use kasen_streams::{Builder, JoinWindow, Result, Sessions, Topic, Topology, Windows};

const REGIONS: u64 = 5;
const OWNERS: u64 = 7;

/// `orders` and `payments` have a customer as their key and an order's number as their value. Each result says what it
/// is in its key.
pub fn topology(id: &str) -> Result<Topology> {
    let builder = Builder::new();
    let input = |name| Topic::<u64, u64>::new(&format!("{id}-{name}"), Printed, Printed);
    let (orders, payments) =
        (builder.stream(&input("orders")).threads(2), builder.stream(&input("payments")));
    let (results, second) = (Topic::new(&format!("{id}-results"), Text, Printed), Duration::from_secs(1));

    let counts = orders.count();
    counts.to_stream().map(|customer, count| (format!("count {customer}"), count.unwrap_or(0))).to(&results);

    let by_region = orders.key_by(|customer, _| customer % REGIONS);
    let sums = by_region.pre_aggregated().reduce(|sum, number| sum + number);
    sums.to_stream().map(|region, sum| (format!("sum {region}"), sum.unwrap_or(0))).to(&results);

    // Each partition's orders are in order of time, so none is late here, and windows close all along.
    let windows = orders.window(Windows::tumbling(second)).count().final_results();
    windows.map(|it, count| (format!("window {} {}", it.key, it.window.start), count)).to(&results);

    let sessions = orders.sessions(Sessions::with_gap(second / 4)).count().final_results();
    sessions.map(|it, count| (format!("session {} {}", it.key, it.window.start), count)).to(&results);

    // A repartition mixes times, hence the grace.
    let [ordered, payments] = [&orders, &payments].map(|stream| stream.map(|_, number| (number, ())));
    let paid = ordered.join(&payments, JoinWindow::within(second).grace(3600 * second), |(), ()| 1);
    paid.key_by(|number, _| format!("paid {number}")).to(&results);

    // Each customer's owner changes with its count, and each owner's row with the orders of one region.
    let owned = counts.join_foreign(&sums, |_, count| Some(count % OWNERS), |count, sum| count + sum);
    let total = owned.group_by(|_, value| ((), value)).aggregate(
        0,
        |total, value| total + value,
        |total, value| total - value,
    );
    total.to_stream().map(|(), total| ("owned".to_owned(), total.unwrap_or(0))).to(&results);

    builder.build()
}
