//! Kasen's developer commands.

fn main() {}
