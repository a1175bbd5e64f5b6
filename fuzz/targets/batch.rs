#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| kasen_fuzz::batch(input));
