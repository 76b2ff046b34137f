//! Any text is a config or an error that can be shown. Nothing is started.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    match mcpool::Config::parse(text) {
        Ok(config) => {
            assert!(config.show().is_object());
            assert!(config.diagnostics().iter().all(|found| !found.to_string().is_empty()));
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
