//! Kubernetes quantities, read exactly into integers.

use std::fmt;
use std::str::FromStr;

use super::Invalid;
use super::problem::quoted;

/// Largest first within each family, and the binary ones preferred for display.
const MEMORY_UNITS: [(&str, u64); 13] = [
    ("Ei", 1 << 60),
    ("Pi", 1 << 50),
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("E", 10u64.pow(18)),
    ("P", 10u64.pow(15)),
    ("T", 10u64.pow(12)),
    ("G", 10u64.pow(9)),
    ("M", 10u64.pow(6)),
    ("Ki", 1 << 10),
    ("k", 1000),
    ("", 1),
];

/// Backends hold CPU as signed nanocores, and memory as signed bytes.
const MAX_MILLIS: u64 = i64::MAX as u64 / 1_000_000;
const MAX_BYTES: u64 = i64::MAX as u64;

/// An amount of CPU, written `0.5` or `500m`. Finer amounts round up to a thousandth of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu(u64);

impl Cpu {
    /// Thousandths of a core.
    pub fn millis(self) -> u64 {
        self.0
    }
}

impl FromStr for Cpu {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let millis = parse(text, &[("m", 1), ("", 1000)]).filter(|millis| *millis <= MAX_MILLIS);
        millis.map(Self).ok_or_else(|| {
            Invalid::because(format!(
                "{} is not an amount of CPU; write cores, such as `0.5` or `2`, or thousandths, such as `500m`",
                quoted(text)
            ))
        })
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            _ => write!(f, "{}m", self.0),
        }
    }
}

/// An amount of memory, written `500Mi`, `1.5Gi`, `2G` or as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Memory(u64);

impl Memory {
    /// Bytes, rounded up.
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for Memory {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_plain_fraction = text
            .trim()
            .parse::<f64>()
            .is_ok_and(|bytes| bytes.fract() > 0.0);
        let bytes =
            parse(text, &MEMORY_UNITS).filter(|bytes| *bytes <= MAX_BYTES && !is_plain_fraction);
        bytes.map(Self).ok_or_else(|| {
            let shown = quoted(text);
            Invalid::because(match text.trim().strip_suffix('m') {
                Some(number) if parse(number, &[("", 1)]).is_some() => {
                    format!("{shown} means thousandths of a byte; write {}", quoted(&format!("{number}Mi")))
                }
                _ => format!(
                    "{shown} is not an amount of memory; write a number and one of Ki, Mi, Gi, Ti, k, M, G, T, such as `500Mi`"
                ),
            })
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = |&(_, size): &(&str, u64)| self.0 >= size && self.0.is_multiple_of(size);
        let (unit, size) = MEMORY_UNITS.into_iter().find(exact).unwrap_or(("", 1));
        write!(f, "{}{unit}", self.0 / size)
    }
}

written_as_text!(Cpu);
written_as_text!(Memory);

/// A decimal number times its unit's size, rounded up. An exponent (`1e3`) may stand for the unit.
fn parse(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let size_of = |suffix| {
        units
            .iter()
            .find(|(unit, _)| *unit == suffix)
            .map(|&(_, size)| size)
    };
    let (size, exponent) = match size_of(suffix) {
        Some(size) => (size, 0),
        None => (
            size_of("")?,
            suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?,
        ),
    };
    let exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    let amount = digits.checked_mul(size.into())?;
    let amount = if exponent < 0 {
        amount.div_ceil(scale)
    } else {
        amount.checked_mul(scale)?
    };
    amount.try_into().ok()
}
