//! Checks that any bytes give a config, or an error that can be printed. No server is started.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| mcpool::fuzzing::config(bytes));
