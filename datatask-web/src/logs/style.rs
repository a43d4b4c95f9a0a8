//! The colours and effects that a terminal's `m` sequences select.

use anstyle_parse::Params;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Style {
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<Color>,
    #[serde(skip_serializing_if = "Option::is_none")]
    background: Option<Color>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    bold: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dim: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    italic: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    underline: bool,
}

impl Style {
    pub fn apply(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some(param) = params.next() {
            match *param {
                [0] => *self = Self::default(),
                [1] => self.bold = true,
                [2] => self.dim = true,
                [3] => self.italic = true,
                [24] | [4, 0] => self.underline = false,
                [4, ..] => self.underline = true,
                [22] => (self.bold, self.dim) = (false, false),
                [23] => self.italic = false,
                [code @ 30..=37] => self.color = Color::indexed(code - 30),
                [code @ 90..=97] => self.color = Color::indexed(code - 82),
                [code @ 40..=47] => self.background = Color::indexed(code - 40),
                [code @ 100..=107] => self.background = Color::indexed(code - 92),
                [38, ref rest @ ..] => self.color = Color::extended(rest, &mut params),
                [48, ref rest @ ..] => self.background = Color::extended(rest, &mut params),
                // An underline's colour is not shown, but its numbers must be passed over.
                [58, ref rest @ ..] => _ = Color::extended(rest, &mut params),
                [39] => self.color = None,
                [49] => self.background = None,
                _ => {}
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Color {
    /// One of the sixteen whose look is up to the theme.
    Themed(u8),
    Rgb([u8; 3]),
}

impl Color {
    /// From xterm's 256: sixteen themed ones, a cube of side six, and greys.
    fn indexed(index: u16) -> Option<Self> {
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        Some(match u8::try_from(index).ok()? {
            index @ 0..16 => Self::Themed(index),
            index @ 16..232 => Self::Rgb([36, 6, 1].map(|unit| level((index - 16) / unit % 6))),
            index => Self::Rgb([8 + 10 * (index - 232); 3]),
        })
    }

    /// Its numbers follow either after colons, in `joined`, or after semicolons, in `later`.
    fn extended<'a>(joined: &[u16], later: &mut impl Iterator<Item = &'a [u16]>) -> Option<Self> {
        let mut next = || later.next()?.first().copied();
        let rgb = |channels: [u16; 3]| Some(Self::Rgb(channels.map(|value| value.min(255) as u8)));
        match *joined {
            [5, index] => Self::indexed(index),
            [2, .., red, green, blue] => rgb([red, green, blue]),
            [] => match next()? {
                5 => Self::indexed(next()?),
                2 => rgb([next()?, next()?, next()?]),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Serialize for Color {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Themed(index) => serializer.serialize_u8(*index),
            Self::Rgb([r, g, b]) => serializer.collect_str(&format_args!("#{r:02x}{g:02x}{b:02x}")),
        }
    }
}
