//! The program of a project outside the workspace: counts the words of `text` into `counts`.

use kasen_streams::codec::{Ignored, Printed, Text};
use kasen_streams::{Application, Builder, Config, Topic};

#[tokio::main]
async fn main() -> kasen_streams::Result<()> {
    let builder = Builder::new();
    builder
        .stream(&Topic::new("text", Ignored, Text))
        .flat_map_values(|line: String| Vec::from_iter(line.split_whitespace().map(str::to_owned)))
        .key_by(|_, word| word.clone())
        .count()
        .named("words")
        .to(&Topic::new("counts", Text, Printed));
    Application::start(builder.build()?, Config::new("outside", "localhost:9092")).await?.wait().await
}
