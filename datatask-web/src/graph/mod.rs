//! Draws plans.

mod drawing;
mod layout;
mod shape;

use datatask_core::Plan;

pub(crate) use self::drawing::Drawing;
use self::shape::Shape;
use crate::error::Result;

/// Draws away from the runtime's threads.
pub(crate) async fn draw(plan: Plan) -> Result<Drawing> {
    tokio::task::spawn_blocking(move || Ok(Drawing::of(&Shape::of(&plan)?))).await?
}
