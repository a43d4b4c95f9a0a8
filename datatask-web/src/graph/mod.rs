//! Draws plans, parts and lineage.

mod drawing;
mod layout;
mod network;
mod shape;

use datatask_core::Plan;

pub(crate) use self::drawing::Drawing;
pub(crate) use self::network::Network;
use self::shape::Shape;
use crate::error::Result;

/// Draws away from the runtime's threads.
pub(crate) async fn draw(plan: Plan) -> Result<Drawing> {
    tokio::task::spawn_blocking(move || Ok(Drawing::of(&Shape::of(&plan)?))).await?
}
