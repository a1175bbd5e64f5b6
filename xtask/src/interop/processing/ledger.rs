//! The input of the `totals` job, and the only output that is right for it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

pub const CUSTOMERS: u64 = 40;
const REGIONS: u64 = 5;
const OWNERS: u64 = 7;
const SESSION_GAP: i64 = 250;

pub struct Order {
    pub number: u64,
    pub customer: u64,
    pub time: i64,
}

#[derive(Default)]
pub struct Ledger {
    orders: Vec<Order>,
    /// The values that each result's key has had, in order.
    results: BTreeMap<String, Vec<u64>>,
    /// The highest order that has been seen as paid.
    pub latest_paid: u64,
    pub records: usize,
}

impl Order {
    pub fn is_paid(&self) -> bool {
        !self.number.is_multiple_of(3)
    }
}

impl Ledger {
    pub fn orders(&self) -> u64 {
        self.orders.len() as u64
    }

    pub fn next_order(&mut self) -> &Order {
        let number = self.orders() + 1;
        self.add(number * number % 1009 % CUSTOMERS, number as i64 * 10)
    }

    /// One for each customer, which comes late enough to close every earlier window.
    pub fn last_order(&mut self, customer: u64) -> &Order {
        self.add(customer, (self.orders() - customer) as i64 * 10 + 5000)
    }

    fn add(&mut self, customer: u64, time: i64) -> &Order {
        self.orders.push_mut(Order { number: self.orders.len() as u64 + 1, customer, time })
    }

    pub fn note(&mut self, key: &str, value: u64) {
        self.latest_paid = self
            .latest_paid
            .max(key.strip_prefix("paid ").and_then(|number| number.parse().ok()).unwrap_or(0));
        self.results.entry(key.into()).or_default().push(value);
        self.records += 1;
    }

    /// After the last orders.
    pub fn check(&self) -> Result<()> {
        let (mut counts, mut sums, mut exact) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::<String, Vec<u64>>::new());
        let open = self.orders.last().map_or(0, |last| last.time / 1000);
        // By customer, the start and the end of its latest.
        let mut sessions = BTreeMap::new();
        for order @ Order { number, customer, time } in &self.orders {
            let count = *counts.entry(*customer).and_modify(|count| *count += 1).or_insert(1);
            *sums.entry(customer % REGIONS).or_insert(0) += number;
            exact.entry(format!("count {customer}")).or_default().push(count);
            exact.extend(order.is_paid().then(|| (format!("paid {number}"), vec![1])));
            if time / 1000 < open {
                exact.entry(format!("window {customer} {}", time / 1000 * 1000)).or_insert(vec![0])[0] += 1;
                let (start, end) = sessions.entry(customer).or_insert((*time, *time));
                (*start, *end) = (if time - *end > SESSION_GAP { *time } else { *start }, *time);
                exact.entry(format!("session {customer} {start}")).or_insert(vec![0])[0] += 1;
            }
        }
        // How often these change depends on when commits fall.
        let owned = counts.values().filter_map(|count| Some(count + sums.get(&(count % OWNERS))?)).sum();
        let latest = BTreeMap::from_iter(
            sums.iter().map(|(region, sum)| (format!("sum {region}"), *sum)).chain([("owned".into(), owned)]),
        );
        for (key, expected) in &exact {
            ensure!(
                self.results.get(key) == Some(expected),
                "{key} has had {:?}, and should have had {expected:?}",
                self.results.get(key)
            );
        }
        for (key, expected) in &latest {
            let found = self.results.get(key).and_then(|values| values.last());
            ensure!(found == Some(expected), "{key} is {found:?}, and should be {expected}");
        }
        match self.results.keys().find(|key| !exact.contains_key(*key) && !latest.contains_key(*key)) {
            Some(key) => bail!("{key} should have no result"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_is_missing_repeated_or_made_up_fails() {
        let right = [
            ("count 1", 1),
            ("count 1", 2),
            ("paid 1", 1),
            ("paid 2", 1),
            ("window 1 0", 1),
            ("session 1 10", 1),
            ("sum 1", 3),
            ("owned", 0),
        ];
        let passes = |results: &[(&str, u64)]| {
            let mut ledger = Ledger::default();
            ledger.next_order();
            ledger.last_order(1);
            results.iter().for_each(|(key, value)| ledger.note(key, *value));
            ledger.check().is_ok()
        };
        assert!(passes(&right));
        assert!(!passes(&right[1..]));
        for extra in [("paid 1", 1), ("paid 3", 1), ("sum 1", 4), ("window 1 0", 1)] {
            assert!(!passes(&[&right[..], &[extra]].concat()), "{extra:?}");
        }
    }
}
