//! The pipeline's input. An event follows from its number, so that checking an output takes no history.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub const EVENTS: &str = "events";
pub const TOTALS: &str = "totals";
/// Of both topics.
pub const PARTITIONS: i32 = 3;

/// Events go to the accounts in turn.
const ACCOUNTS: u64 = 500;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Event {
    number: u64,
    note: String,
}

impl Event {
    pub fn new(number: u64) -> Event {
        Event { number, note: format!("{number:010}").repeat(20) }
    }

    pub fn key(&self) -> String {
        (self.number % ACCOUNTS).to_string()
    }
}

/// A row of the query's table.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Total {
    events: u64,
    total: u64,
}

/// Follows one output, in which each account's events must show once and in order.
pub struct Tally {
    counts: Vec<u64>,
}

impl Tally {
    pub fn new() -> Tally {
        Tally { counts: vec![0; ACCOUNTS as usize] }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn see_event(&mut self, json: &[u8]) -> Result<()> {
        let event: Event = serde_json::from_slice(json)?;
        let account = event.number % ACCOUNTS;
        let count = &mut self.counts[account as usize];
        let due = Event::new(account + *count * ACCOUNTS);
        ensure!(event == due, "{event:?} came where event {} was due", due.number);
        *count += 1;
        Ok(())
    }

    /// The query writes a row for every event.
    pub fn see_total(&mut self, key: &[u8], json: &[u8]) -> Result<()> {
        let (account, row): (u64, Total) = (str::from_utf8(key)?.parse()?, serde_json::from_slice(json)?);
        let count = self.counts.get_mut(account as usize).context("there is no such account")?;
        let events = *count + 1;
        let due = Total { events, total: account * events + ACCOUNTS * events * *count / 2 };
        ensure!(row == due, "account {account} has {row:?} where {due:?} was due");
        *count = events;
        Ok(())
    }

    /// Fails unless the output had exactly the first so many events.
    pub fn ensure_complete(&self, written: u64) -> Result<()> {
        for (account, &count) in (0..).zip(&self.counts) {
            let due = written.saturating_sub(account).div_ceil(ACCOUNTS);
            ensure!(count == due, "account {account} has {count} of its {due} events");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(numbers: impl IntoIterator<Item = u64>) -> Result<Tally> {
        let mut tally = Tally::new();
        for number in numbers {
            tally.see_event(&serde_json::to_vec(&Event::new(number))?)?;
        }
        Ok(tally)
    }

    #[test]
    fn accounts_may_overtake_each_other_but_no_event_is_lost_doubled_or_changed() {
        assert!(see([1, 501, 0, 500]).is_ok());
        for wrong in [[0, 1000], [0, 0], [500, 0]] {
            assert!(see(wrong).is_err(), "{wrong:?}");
        }
        assert!(Tally::new().see_event(br#"{"number":0,"note":"other"}"#).is_err());
    }

    #[test]
    fn an_output_must_end_where_the_input_does() {
        let tally = see(0..777).unwrap();
        assert_eq!(
            [776, 777, 778].map(|written| tally.ensure_complete(written).is_ok()),
            [false, true, false]
        );
    }

    #[test]
    fn a_total_counts_each_event_once() {
        let second_row_passes = |events: u64, total: u64| {
            let mut tally = Tally::new();
            tally.see_total(b"7", br#"{"EVENTS":1,"TOTAL":7}"#).unwrap();
            tally.see_total(b"7", format!(r#"{{"EVENTS":{events},"TOTAL":{total}}}"#).as_bytes()).is_ok()
        };
        assert!(second_row_passes(2, 7 + 507));
        for (events, total) in [(1, 7), (2, 7 + 7), (2, 7 + 1007), (1, 507)] {
            assert!(!second_row_passes(events, total), "{events} {total}");
        }
    }
}
