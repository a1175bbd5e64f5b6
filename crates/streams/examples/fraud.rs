//! Raises an alert when a card is tried with a tiny payment, and used for a large one within a minute.
//!
//! It reads topic `payments`, keyed by card, with values such as `{"cents": 99, "shop": "kiosk"}`, and writes `alerts`.
//! A payment that cannot be read goes to `bad-payments`.

mod launch;

use kasen_streams::codec::{Json, Text};
use kasen_streams::{BoxError, Builder, OnError, Processor, ProcessorContext, Timer, Topic, ValueStore};
use serde::{Deserialize, Serialize};

const TINY: u64 = 100;
const LARGE: u64 = 50_000;
const MINUTE: i64 = 60_000;

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    cents: u64,
    shop: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Alert {
    trial: Payment,
    purchase: Payment,
}

struct Detector {
    /// A card's last tiny payment, and when it is forgotten.
    trial: ValueStore<(Payment, i64)>,
}

type Context<'a, 'b> = ProcessorContext<'a, 'b, String, Alert>;

impl Processor<String, Payment> for Detector {
    type Output = Alert;

    fn process(&self, card: &mut Context, payment: Payment) -> Result<(), BoxError> {
        let trial = card.get(&self.trial)?;
        if payment.cents <= TINY {
            if let Some((_, until)) = trial {
                card.cancel_timer(Timer::EventTime(until))?;
            }
            let until = card.time() + MINUTE;
            card.set(&self.trial, Some(&(payment, until)))?;
            card.set_timer(Timer::EventTime(until))?;
        } else if let Some((trial, _)) = trial.filter(|_| payment.cents >= LARGE) {
            card.emit(Alert { trial, purchase: payment })?;
        }
        Ok(())
    }

    fn on_timer(&self, card: &mut Context, _: Timer) -> Result<(), BoxError> {
        card.set(&self.trial, None)
    }
}

fn main() -> anyhow::Result<()> {
    let payments = Topic::new("payments", Text, Json);

    let builder = Builder::new();
    builder
        .stream(&payments)
        .process(|stores| Detector { trial: stores.value("trial") })
        .named("detector")
        .to(&Topic::new("alerts", Text, Json));

    launch::run("fraud", builder.build()?, payments.name(), |config| {
        config.on_error = OnError::DeadLetter("bad-payments".into())
    })
}
