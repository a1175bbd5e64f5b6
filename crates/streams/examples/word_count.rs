//! Counts the words of topic `text`, exactly once, into `counts`.
//!
//! ```text
//! cargo run -p kasen-streams --example word_count -- -b localhost:9092
//! echo 'to be or not to be' | kasen produce text
//! ```

mod launch;

use kasen_streams::codec::{Ignored, Nullable, Printed, Text};
use kasen_streams::{Builder, Topic};

fn words(line: Option<String>) -> Vec<String> {
    line.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

fn main() -> anyhow::Result<()> {
    let text = Topic::new("text", Ignored, Nullable(Text));
    let counts = Topic::new("counts", Text, Printed);

    let builder = Builder::new();
    builder
        .stream(&text)
        .flat_map_values(words)
        .key_by(|_, word| word.clone())
        .count()
        .named("words")
        .to(&counts);

    launch::run("word-count", builder.build()?, text.name(), |_| {})
}
