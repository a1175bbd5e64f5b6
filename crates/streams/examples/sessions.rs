//! Sums up each visit to a site once it is over: from topic `clicks`, keyed by user, into `visits`.
//!
//! A click is `{"page": "/cart", "at": 1767225600000}`. Those that come too late go to `late-clicks`.

mod launch;

use std::collections::BTreeSet;
use std::time::Duration;

use kasen_streams::codec::{Json, Text};
use kasen_streams::{Builder, Sessions, Topic, Watermarks};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    page: String,
    at: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    start: i64,
    end: i64,
    pages: BTreeSet<String>,
}

fn main() -> anyhow::Result<()> {
    let clicks = Topic::new("clicks", Text, Json).event_time(|_, click: &Click| click.at);

    let builder = Builder::new();
    builder
        .stream(&clicks)
        .sessions(Sessions::with_gap(Duration::from_mins(30)))
        .late_to(&Topic::new("late-clicks", Text, Json))
        .aggregate(
            BTreeSet::new(),
            |pages, click| &pages | &[click.page].into(),
            |pages, more| &pages | &more,
        )
        .named("visits")
        .final_results()
        .map(|it, pages| (it.key, Visit { start: it.window.start, end: it.window.end, pages }))
        .to(&Topic::new("visits", Text, Json));

    launch::run("sessions", builder.build()?, clicks.name(), |config| {
        // The last visits of the night end too, though no click follows them.
        config.watermarks =
            Some(Watermarks::behind(Duration::from_secs(10)).idle_after(Duration::from_mins(1)));
    })
}
