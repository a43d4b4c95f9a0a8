//! Watches for what parked steps wait for, and tells the driver when it has come.

mod child;
mod decision;
mod lot;
mod producers;

pub(super) use child::{ChildStep, Children};
pub use decision::Decision;
pub(super) use lot::Lot;
pub(super) use producers::Producers;
