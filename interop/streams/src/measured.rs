//! The benchmarks' topologies, as `java/Measured.java` has them.

use std::time::Duration;

use kasen_streams::codec::{BigEndian, Json, Raw, Text, WindowedKey};
use kasen_streams::{Builder, JoinWindow, Result, Topic, Topology, Windows};
use serde::{Deserialize, Serialize};

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum Job {
    Filter,
    Count,
    Join,
    /// Keeps each key's latest value, and answers `right` with its length
    Table,
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    id: u64,
    amount: u64,
    page: String,
    note: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pair {
    left: u64,
    right: u64,
    amount: u64,
}

pub fn topology(job: Job, id: &str) -> Result<Topology> {
    let (builder, name) = (Builder::new(), |name| format!("{id}-{name}"));
    let events = |topic| builder.stream(&Topic::<String, Event>::new(&name(topic), Text, Json));
    let (out, second) = (name("out"), Duration::from_secs(1));
    match job {
        Job::Filter => {
            events("left").filter(|_, event| event.amount % 4 == 0).to(&Topic::new(&out, Text, Json))
        }
        Job::Count => {
            let counts = events("left").window(Windows::tumbling(60 * second).grace(5 * second)).count();
            counts.to(&Topic::new(&out, WindowedKey::of_size(Text, 60 * second), BigEndian));
        }
        Job::Join => {
            let pair = |left: Event, right: Event| Pair {
                left: left.id,
                right: right.id,
                amount: left.amount + right.amount,
            };
            let pairs =
                events("left").join(&events("right"), JoinWindow::within(second).grace(5 * second), pair);
            pairs.to(&Topic::new(&out, Text, Json));
        }
        Job::Table => {
            let rows = builder.stream(&Topic::new(&name("left"), Text, Raw)).reduce(|_, latest| latest);
            let lengths = builder
                .stream(&Topic::new(&name("right"), Text, Raw))
                .join_table(&rows, |_, row| row.len() as u64);
            lengths.to(&Topic::new(&out, Text, BigEndian));
        }
    }
    builder.build()
}
