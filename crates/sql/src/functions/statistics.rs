//! Statistical aggregates. The states are stored, so their forms must stay.

use twox_hash::XxHash3_64;

use super::Pattern::{Any, Bigint, Double};
use super::{Aggregate, Body, Function, function};
use crate::Value;
use crate::error::{Flaw, Outcome};

pub fn all() -> Vec<Function> {
    vec![
        function("AVG", "The mean, or 0 of no values.").with(
            &[Double],
            Double,
            Body::Aggregate(|_| Ok(Box::new(MEAN))),
        ),
        function("CORRELATION", "Pearson's coefficient, of the rows where neither is NULL.").with(
            &[Double, Double],
            Double,
            Body::Aggregate(|_| Ok(Box::new(CORRELATION))),
        ),
        function(
            "COUNT_DISTINCT",
            "The number of distinct values: exact up to 512, and then typically within 2%. Not for tables.",
        )
        .with(&[Any], Bigint, Body::Aggregate(|_| Ok(Box::new(Distinct)))),
        function("STDDEV_SAMP", "The sample's variance, which is what ksqlDB gives by this name.").with(
            &[Double],
            Double,
            Body::Aggregate(|_| Ok(Box::new(Spread { is_root: false }))),
        ),
        function("STDDEV_SAMPLE", "The sample's standard deviation.").with(
            &[Double],
            Double,
            Body::Aggregate(|_| Ok(Box::new(Spread { is_root: true }))),
        ),
    ]
}

fn doubles<const N: usize>(state: &Value) -> [f64; N] {
    std::array::from_fn(|index| state.item(index).double())
}

/// A list of sums, of which the first is the count.
struct Sums<const N: usize> {
    terms: fn(&[Value]) -> [f64; N],
    result: fn([f64; N]) -> f64,
}

const MEAN: Sums<2> = Sums {
    terms: |a| [1.0, a[0].double()],
    result: |[count, sum]| if count == 0.0 { 0.0 } else { sum / count },
};

const CORRELATION: Sums<6> = Sums {
    terms: |a| {
        let (x, y) = (a[0].double(), a[1].double());
        [1.0, x, y, x * x, y * y, x * y]
    },
    result: |[n, x, y, xx, yy, xy]| (n * xy - x * y) / ((n * xx - x * x) * (n * yy - y * y)).sqrt(),
};

impl<const N: usize> Sums<N> {
    fn plus(&self, state: Value, args: &[Value], sign: f64) -> Outcome<Value> {
        if args.iter().any(Value::is_null) {
            return Ok(state);
        }
        Ok(doubles::<N>(&state)
            .into_iter()
            .zip((self.terms)(args))
            .map(|(sum, term)| sum + sign * term)
            .collect())
    }
}

impl<const N: usize> Aggregate for Sums<N> {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        self.plus(state, args, 1.0)
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(doubles::<N>(&state).into_iter().zip(doubles::<N>(&other)).map(|(a, b)| a + b).collect())
    }

    fn result(&self, state: Value) -> Value {
        (self.result)(doubles(&state)).into()
    }

    fn can_remove(&self) -> bool {
        true
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        self.plus(state, args, -1.0)
    }
}

/// The count, the sum, and the squared distances from the mean, updated as Youngs and Cramer do.
struct Spread {
    is_root: bool,
}

/// What a value adds to the squares, given the count and the sum that include it.
fn share(value: f64, count: f64, sum: f64) -> f64 {
    if count < 2.0 { 0.0 } else { (count * value - sum).powi(2) / (count * (count - 1.0)) }
}

impl Aggregate for Spread {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let (Value::Double(value), [count, sum, squares]) = (&args[0], doubles(&state)) else {
            return Ok(state);
        };
        Ok(Value::from_iter([count + 1.0, sum + value, squares + share(*value, count + 1.0, sum + value)]))
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        let ([m, a, a_squares], [n, b, b_squares]) = (doubles(&state), doubles(&other));
        let between = if m * n == 0.0 { 0.0 } else { (a / m - b / n).powi(2) * m * n / (m + n) };
        Ok(Value::from_iter([m + n, a + b, a_squares + b_squares + between]))
    }

    fn result(&self, state: Value) -> Value {
        let [count, _, squares] = doubles(&state);
        let variance = if count < 2.0 { 0.0 } else { (squares / (count - 1.0)).max(0.0) };
        if self.is_root { variance.sqrt() } else { variance }.into()
    }

    fn can_remove(&self) -> bool {
        true
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let (Value::Double(value), [count, sum, squares]) = (&args[0], doubles(&state)) else {
            return Ok(state);
        };
        Ok(Value::from_iter([count - 1.0, sum - value, squares - share(*value, count, sum)]))
    }
}

/// Bytes: the sorted hashes of the values, until there are too many; then the registers of a HyperLogLog, and one
/// more byte, so that the length tells which.
struct Distinct;

const EXACT_UP_TO: usize = 512;
const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;

fn registers(state: &Value) -> Option<&[u8]> {
    state.bytes().get(..REGISTERS).filter(|_| state.bytes().len() == REGISTERS + 1)
}

fn sketch(state: &Value) -> Vec<u8> {
    let mut sketch = vec![0; REGISTERS + 1];
    match registers(state) {
        Some(registers) => sketch[..REGISTERS].copy_from_slice(registers),
        None => state.bytes().as_chunks().0.iter().for_each(|hash| note(&mut sketch, *hash)),
    }
    sketch
}

fn note(sketch: &mut [u8], hash: [u8; 8]) {
    let hash = u64::from_be_bytes(hash);
    let register = &mut sketch[(hash >> (64 - INDEX_BITS)) as usize];
    *register = (*register).max((hash << INDEX_BITS | 1).leading_zeros() as u8 + 1);
}

fn with_hash(state: Value, hash: [u8; 8]) -> Value {
    let hashes = state.bytes().as_chunks().0;
    match registers(&state).is_none().then(|| hashes.binary_search(&hash)) {
        Some(Ok(_)) => state,
        Some(Err(place)) if hashes.len() < EXACT_UP_TO => {
            [&hashes[..place], &[hash], &hashes[place..]].concat().as_flattened().into()
        }
        _ => {
            let mut sketch = sketch(&state);
            note(&mut sketch, hash);
            sketch.as_slice().into()
        }
    }
}

impl Aggregate for Distinct {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let hash = XxHash3_64::oneshot(&rmp_serde::to_vec(&args[0]).map_err(Flaw::new)?);
        Ok(if args[0].is_null() { state } else { with_hash(state, hash.to_be_bytes()) })
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(match registers(&other) {
            None => other.bytes().as_chunks().0.iter().fold(state, |state, hash| with_hash(state, *hash)),
            Some(_) => Vec::from_iter(sketch(&state).iter().zip(other.bytes()).map(|(a, b)| *a.max(b)))
                .as_slice()
                .into(),
        })
    }

    fn result(&self, state: Value) -> Value {
        let Some(registers) = registers(&state) else { return (state.bytes().len() / 8).into() };
        let (size, empty) = (REGISTERS as f64, registers.iter().filter(|it| **it == 0).count() as f64);
        let harmonic: f64 = registers.iter().map(|it| 1.0 / (1u64 << it) as f64).sum();
        let raw = 0.7213 / (1.0 + 1.079 / size) * size * size / harmonic;
        Value::Integer(
            if raw <= 2.5 * size && empty > 0.0 { size * (size / empty).ln() } else { raw }.round() as i64,
        )
    }
}
