//! Log lines, from the executor that writes them to the host that reads them.

mod batch;
mod mask;

pub(crate) use batch::{Frame, frames};
pub use batch::{LineBuffer, LogBatch, LogLine};
pub(crate) use mask::Masks;
