//! The `mcpool` command.

fn main() {}
