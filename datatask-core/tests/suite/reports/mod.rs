//! Reports, parts and resuming.
