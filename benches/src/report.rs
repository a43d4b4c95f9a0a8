//! The table of results.

use std::fmt;

use anyhow::Result;

/// What a benchmark needs and this machine lacks. It is not a failure.
#[derive(Debug)]
pub struct Missing(pub String);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Missing {}

/// A measured amount.
#[derive(Clone, Copy)]
pub struct Figure(pub f64, pub Unit);

#[derive(Clone, Copy)]
pub enum Unit {
    Micros,
    Millis,
    Mebibytes,
    PercentOfACore,
    StepsASecond,
    Times,
}

impl Figure {
    pub fn micros(seconds: f64) -> Self {
        Self(seconds * 1e6, Unit::Micros)
    }

    pub fn millis(seconds: f64) -> Self {
        Self(seconds * 1e3, Unit::Millis)
    }

    pub fn memory(bytes: f64) -> Self {
        Self(bytes / f64::from(1 << 20), Unit::Mebibytes)
    }
}

impl Unit {
    fn suffix(self) -> &'static str {
        match self {
            Self::Micros => " µs",
            Self::Millis => " ms",
            Self::Mebibytes => " MiB",
            Self::PercentOfACore => "% of a core",
            Self::StepsASecond => " steps/s",
            Self::Times => "×",
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, unit) = *self;
        let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
        write!(f, "{value:.decimals$}{}", unit.suffix())
    }
}

pub struct Row {
    work: String,
    ours: Figure,
    peer: Option<(&'static str, Figure)>,
    target: Option<(String, bool)>,
}

impl Row {
    pub fn new(work: impl Into<String>, ours: Figure) -> Self {
        Self {
            work: work.into(),
            ours,
            peer: None,
            target: None,
        }
    }

    pub fn beside(mut self, peer: &'static str, figure: Figure) -> Self {
        self.peer = Some((peer, figure));
        self
    }

    /// The target is a ratio to the peer.
    pub fn within(mut self, times: f64) -> Self {
        let held = self.ratio().is_some_and(|ratio| ratio.0 <= times);
        self.target = Some((format!("≤ {times}×"), held));
        self
    }

    /// The target is a ratio to the peer, of a figure where more is better.
    pub fn at_least(mut self, times: f64) -> Self {
        let held = self.ratio().is_some_and(|ratio| ratio.0 >= times);
        self.target = Some((format!("≥ {times}×"), held));
        self
    }

    /// The target is an amount, in the figure's own unit.
    pub fn under(mut self, limit: f64) -> Self {
        let Figure(value, unit) = self.ours;
        self.target = Some((format!("< {limit}{}", unit.suffix()), value < limit));
        self
    }

    fn ratio(&self) -> Option<Figure> {
        let (_, peer) = self.peer?;
        Some(Figure(self.ours.0 / peer.0, Unit::Times))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer.map(|(name, figure)| format!("{name}: {figure}"));
        let ratio = self.ratio().map(|ratio| ratio.to_string());
        let (target, held) = match &self.target {
            Some((target, true)) => (target.as_str(), "yes"),
            Some((target, false)) => (target.as_str(), "**no**"),
            None => ("", ""),
        };
        let (peer, ratio) = (peer.unwrap_or_default(), ratio.unwrap_or_default());
        let Self { work, ours, .. } = self;
        write!(f, "{work} | {ours} | {peer} | {ratio} | {target} | {held}")
    }
}

#[derive(Default)]
pub struct Report {
    rows: Vec<(String, Row)>,
    not_run: Vec<String>,
    failures: Vec<String>,
}

impl Report {
    pub fn add(&mut self, name: &str, result: Result<Vec<Row>>) {
        match result {
            Ok(rows) => self
                .rows
                .extend(rows.into_iter().map(|row| (name.to_owned(), row))),
            Err(error) if error.is::<Missing>() => self.not_run.push(format!("`{name}`: {error}")),
            Err(error) => self.failures.push(format!("`{name}`: {error:#}")),
        }
    }

    pub fn has_failure(&self) -> bool {
        !self.failures.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.rows.is_empty() {
            writeln!(
                f,
                "| Benchmark | Measure | DataTask | Beside | Ratio | Target | Held |"
            )?;
            writeln!(f, "|---|---|--:|--:|--:|--:|---|")?;
        }
        for (name, row) in &self.rows {
            writeln!(f, "| `{name}` | {row} |")?;
        }
        for (heading, lines) in [("Not run", &self.not_run), ("Failed", &self.failures)] {
            if !lines.is_empty() {
                writeln!(f, "\n{heading}:\n\n- {}", lines.join("\n- "))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_target_is_judged_on_the_ratio_or_the_amount_before_rounding() {
        let row = |seconds| {
            Row::new("chain", Figure::micros(seconds)).beside("peer", Figure::micros(2e-6))
        };
        assert_eq!(
            row(3e-6).within(2.0).to_string(),
            "chain | 3.00 µs | peer: 2.00 µs | 1.50× | ≤ 2× | yes"
        );
        assert!(row(4.001e-6).within(2.0).to_string().ends_with("**no**"));
        assert!(
            row(3e-6)
                .at_least(1.4)
                .to_string()
                .ends_with("≥ 1.4× | yes")
        );
        assert!(row(3e-6).at_least(1.6).to_string().ends_with("**no**"));
        assert!(row(3e-6).under(3.5).to_string().ends_with("3.5 µs | yes"));
        assert!(row(3e-6).under(2.5).to_string().ends_with("**no**"));
    }

    #[test]
    fn a_missing_backend_is_said_and_only_a_failure_fails() {
        let mut report = Report::default();
        report.add("pods", Err(Missing("KUBECONFIG is not set".into()).into()));
        assert!(!report.has_failure());
        report.add("logs", Err(anyhow!("lines were lost")));
        assert!(report.has_failure());
        assert_eq!(
            report.to_string(),
            "\nNot run:\n\n- `pods`: KUBECONFIG is not set\n\nFailed:\n\n- `logs`: lines were lost\n"
        );
    }
}
