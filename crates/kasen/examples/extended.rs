//! Kasen with one more connector and one more SQL function. It takes the same arguments as `kasen`:
//!
//!     cargo run --example extended -- serve

use std::process::ExitCode;
use std::sync::Arc;

use kasen::Kasen;
use kasen::connect::{About, Outbox, Record, Result, Setting, Settings, Source, json};
use kasen::sql::{Function, Type, Value};

/// Writes the first so many squares, each once, whatever fails meanwhile.
struct Squares {
    topic: Arc<str>,
    count: i64,
}

impl Source for Squares {
    const ABOUT: About = About {
        name: "squares",
        classes: &[],
        summary: "Writes square numbers.",
        is_exactly_once: true,
        settings: &[&[
            Setting::text("topic", "Where they go.").required(),
            Setting::number("count", 0..=1_000_000_000, "How many.").default("100"),
        ]],
    };

    fn configure(settings: &Settings) -> Result<Squares> {
        Ok(Squares { topic: settings.topic("topic")?, count: settings.number("count") })
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let partition = json!({ "series": "squares" });
        let done = outbox.position(&partition).and_then(|it| it["done"].as_i64()).unwrap_or(0);
        for number in done + 1..=self.count {
            outbox.send(Record::new(self.topic.clone(), (number * number).to_string())).await?;
            outbox.advance(&partition, json!({ "done": number }));
            if outbox.is_due() {
                outbox.commit().await?;
            }
        }
        Ok(())
    }
}

fn digit_sum(args: &[Value]) -> std::result::Result<Value, String> {
    let digit = |it: char| it.to_digit(10).map(i64::from).ok_or_else(|| format!("{it:?} is no digit"));
    args[0].text().chars().map(digit).sum::<std::result::Result<_, _>>().map(Value::Integer)
}

fn main() -> ExitCode {
    let function =
        Function::new("DIGIT_SUM", "The sum of a string's digits.", &[Type::String], Type::Bigint, digit_sum);
    Kasen::new().source::<Squares>().function(function).run()
}
