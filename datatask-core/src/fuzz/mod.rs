//! Mutation tests of everything that parses what users or their programs write.
//!
//! Each runs a fixed number of seeded cases. `DATATASK_FUZZ_SECONDS` makes each run for that long
//! instead, and `DATATASK_FUZZ_SEED` sets the first seed. A failure prints its own.

mod definitions;
mod logs;
mod values;
#[cfg(feature = "yaml")]
mod yaml;

use std::time::{Duration, Instant};

use fastrand::Rng;

/// Runs `case`, which says whether its input was accepted: a test that only ever sees refusals
/// checks nothing.
fn fuzz(cases: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let deadline = setting("DATATASK_FUZZ_SECONDS")
        .map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let first = setting("DATATASK_FUZZ_SEED").unwrap_or(0);
    let (mut ran, mut accepted) = (0, 0);
    while deadline.map_or(ran < cases, |deadline| Instant::now() < deadline) {
        let seed = SeedOnPanic(first + ran);
        accepted += u64::from(case(&mut Rng::with_seed(seed.0)));
        ran += 1;
    }
    println!("{ran} cases, {accepted} accepted");
    assert!(
        accepted * 20 > ran,
        "only {accepted} of {ran} cases were accepted"
    );
}

struct SeedOnPanic(u64);

impl Drop for SeedOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "to repeat this case first, set DATATASK_FUZZ_SEED={}",
                self.0
            );
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// One of `samples` after a few edits, some of which put in one of `tokens`.
fn mutated(rng: &mut Rng, samples: &[&str], tokens: &[&str]) -> Vec<u8> {
    let mut bytes = pick(rng, samples).as_bytes().to_vec();
    for _ in 0..rng.usize(1..=3) {
        let start = rng.usize(..=bytes.len());
        let span = start..(start + rng.usize(..4)).min(bytes.len());
        let replacement = match rng.u8(..8) {
            0 => Vec::new(),
            1 => vec![rng.u8(..)],
            2 => bytes[span.clone()].repeat(rng.usize(2..20)),
            3 => pick(
                rng,
                &["\0", "\r", "\n", "\u{a0}", "\u{feff}", "é", "İ", "😀"],
            )
            .into(),
            _ => pick(rng, tokens).into(),
        };
        bytes.splice(span, replacement);
    }
    bytes
}

fn mutated_text(rng: &mut Rng, samples: &[&str], tokens: &[&str]) -> String {
    String::from_utf8_lossy(&mutated(rng, samples, tokens)).into_owned()
}

/// A message must be safe to print on a terminal, on one line.
#[track_caller]
fn assert_printable(message: &str) {
    assert!(
        !message.is_empty() && !message.contains(char::is_control),
        "{message:?}"
    );
}
