//! Draws plans, away from the runtime's threads, and remembers the latest drawings.

mod drawing;
mod shape;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use datatask_core::Plan;
use tokio::sync::oneshot;

use self::shape::Shape;
use crate::error::{Cause, Result};
pub(crate) use drawing::Drawing;

const REMEMBERED: usize = 32;

/// The layout recurses along chains of steps. Only the pages that it touches take memory.
const STACK_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Drawings {
    latest: Mutex<VecDeque<(Shape, Arc<Drawing>)>>,
    /// Large drawings take turns, so that however many are asked for, they use one core.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Drawings {
    pub async fn of(self: Arc<Self>, plan: Plan) -> Result<Arc<Drawing>> {
        let shape = tokio::task::spawn_blocking(move || Shape::of(&plan)).await??;
        if let Some(drawing) = self.remembered(&shape) {
            return Ok(drawing);
        }
        let turn = match shape.is_large() {
            true => Some(self.turn.clone().lock_owned().await),
            false => None,
        };
        let (sender, receiver) = oneshot::channel();
        // It goes on if the request is dropped, so that a reload finds the drawing done.
        let draw = move || {
            let drawing = self.remembered(&shape).unwrap_or_else(|| self.draw(shape));
            drop(turn);
            let _ = sender.send(drawing);
        };
        let failed = |why: String| Cause::Internal.because(format!("cannot draw the graph: {why}"));
        std::thread::Builder::new()
            .name("datatask-layout".into())
            .stack_size(STACK_BYTES)
            .spawn(draw)
            .map_err(|error| failed(error.to_string()))?;
        receiver
            .await
            .map_err(|_| failed("the layout panicked".into()))
    }

    fn remembered(&self, shape: &Shape) -> Option<Arc<Drawing>> {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest
            .iter()
            .find(|(known, _)| known == shape)
            .map(|(_, drawing)| drawing.clone())
    }

    fn draw(&self, shape: Shape) -> Arc<Drawing> {
        let drawing = Arc::new(Drawing::of(&shape));
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        latest.push_front((shape, drawing.clone()));
        latest.truncate(REMEMBERED);
        drawing
    }
}
