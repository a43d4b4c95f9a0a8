//! A set of exit codes that mean failure.

use std::fmt;
use std::num::NonZeroU8;

use serde::{Serialize, Serializer};

use super::json::{Node, Read, Reader};
use super::problem::{At, quoted};

/// Codes from 1 to 255, one bit for each. A builder's 0 is kept, so that its check can refuse it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ExitCodes([u8; 32]);

pub(super) const NOT_A_FAILURE: &str = "is not the exit code of a failure; write 1 to 255";

impl ExitCodes {
    pub(crate) fn contains(&self, code: impl TryInto<u8>) -> bool {
        code.try_into()
            .is_ok_and(|code| self.0[usize::from(code / 8)] >> (code % 8) & 1 == 1)
    }

    fn iter(&self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(|code| self.contains(*code))
    }
}

impl FromIterator<u8> for ExitCodes {
    fn from_iter<I: IntoIterator<Item = u8>>(codes: I) -> Self {
        let mut set = Self::default();
        for code in codes {
            set.0[usize::from(code / 8)] |= 1 << (code % 8);
        }
        set
    }
}

impl Read for ExitCodes {
    fn read(node: Node<'_>, at: &At<'_>, reader: &mut Reader) -> Option<Self> {
        let mut codes = Vec::new();
        reader.items(node, at, |item, at, reader| {
            let text = item.text().map_err(|_| item.instead_of("an exit code"));
            let code = text.and_then(|text| {
                let code = text.trim().parse().map(NonZeroU8::get);
                code.map_err(|_| format!("{} {NOT_A_FAILURE}", quoted(&text)))
            });
            codes.extend(reader.accept(at, code));
        })?;
        Some(codes.into_iter().collect())
    }
}

impl Serialize for ExitCodes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl fmt::Debug for ExitCodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
