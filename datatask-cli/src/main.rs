//! The `datatask` command.

fn main() {}
