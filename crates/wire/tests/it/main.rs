mod any_input;
mod bad_batches;
mod batches;
mod compression;
mod frames;
mod saved_inputs;
