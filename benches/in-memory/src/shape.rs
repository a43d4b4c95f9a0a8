//! The graphs, as each step's parents.

use std::str::FromStr;

use anyhow::bail;

const LAYER_WIDTH: usize = 100;

#[derive(Clone, Copy)]
pub enum Shape {
    Chain,
    /// One step, and then all the others.
    FanOut,
    /// Each step waits for three of the layer before.
    Layered,
}

impl Shape {
    /// The earlier steps that `step` waits for: none, one or three.
    pub fn parents(self, step: usize) -> impl ExactSizeIterator<Item = usize> {
        let count = match self {
            Self::Chain | Self::FanOut => step.min(1),
            Self::Layered if step < LAYER_WIDTH => 0,
            Self::Layered => 3,
        };
        (0..count).map(move |nth| match self {
            Self::Chain => step - 1,
            Self::FanOut => 0,
            Self::Layered => (step / LAYER_WIDTH - 1) * LAYER_WIDTH + (step + nth) % LAYER_WIDTH,
        })
    }
}

impl FromStr for Shape {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Ok(match name {
            "chain" => Self::Chain,
            "fan-out" => Self::FanOut,
            "layered" => Self::Layered,
            other => bail!("there is no shape {other:?}"),
        })
    }
}
