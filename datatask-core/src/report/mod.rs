//! What a job says about its own work.

mod dataset;

pub(crate) use dataset::{DatasetReport, Subject};
