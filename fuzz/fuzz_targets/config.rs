//! Any bytes are a config or an error that can be shown. Nothing is started.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcpool::fuzzing::config(bytes));
