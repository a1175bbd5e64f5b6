use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use crate::Random;

pub struct SimRandom(Mutex<Xoshiro256PlusPlus>);

impl SimRandom {
    pub fn new(seed: u64) -> SimRandom {
        SimRandom(Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)))
    }

    /// An independent generator, seeded from this one.
    pub fn fork(&self) -> SimRandom {
        SimRandom::new(self.0.lock().next_u64())
    }

    /// A number in `0..bound`.
    pub fn below(&self, bound: u64) -> u64 {
        self.0.lock().random_range(0..bound)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub(super) fn up_to(&self, most: usize) -> usize {
        self.below(most as u64 + 1) as usize
    }
}

impl Random for SimRandom {
    fn fill(&self, bytes: &mut [u8]) {
        self.0.lock().fill_bytes(bytes);
    }
}
