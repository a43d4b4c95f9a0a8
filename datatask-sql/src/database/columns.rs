//! How values are kept in columns. This is a stored format.

use std::error::Error;
use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, Utc};
use datatask_core::RunId;
use sha2::{Digest, Sha256};
use sqlx::{Arguments, ColumnIndex, Decode, Encode, Type};

/// The longest text that is its own [`index_key`].
const MAX_PLAIN_KEY: usize = 200;

/// A value bound to a statement.
#[derive(Clone, Debug)]
pub(crate) enum Param {
    Int(i64),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

impl Param {
    pub fn number(number: impl TryInto<i64>) -> Self {
        Self::Int(int(number))
    }

    #[cfg(feature = "postgres")]
    pub fn len(&self) -> usize {
        match self {
            Self::Int(_) => size_of::<i64>(),
            Self::Text(text) => text.as_ref().map_or(0, String::len),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    /// In milliseconds, rounded up, and short enough to be added to the clock.
    pub fn ttl(ttl: Duration) -> Self {
        Self::Int(int(ttl.as_nanos().div_ceil(1_000_000)).min(i64::MAX / 2))
    }
}

impl From<String> for Param {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<&RunId> for Param {
    fn from(id: &RunId) -> Self {
        id.to_string().into()
    }
}

impl From<DateTime<Utc>> for Param {
    fn from(time: DateTime<Utc>) -> Self {
        Self::Int(time.timestamp_micros())
    }
}

pub(crate) fn arguments<DB: sqlx::Database>(params: Vec<Param>) -> sqlx::Result<DB::Arguments>
where
    i64: for<'q> Encode<'q, DB> + Type<DB>,
    Option<String>: for<'q> Encode<'q, DB> + Type<DB>,
    Vec<u8>: for<'q> Encode<'q, DB> + Type<DB>,
{
    let mut arguments = DB::Arguments::default();
    for param in params {
        let added = match param {
            Param::Int(number) => arguments.add(number),
            Param::Text(text) => arguments.add(text),
            Param::Bytes(bytes) => arguments.add(bytes),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// The databases count in `i64`. Only a bound that means "no limit" is ever larger.
pub(super) fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Text without NUL, which PostgreSQL cannot hold. It sorts as the original does.
pub(super) fn escape(text: &str) -> String {
    text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01")
}

pub(super) fn unescape(text: &str) -> String {
    text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01")
}

/// Text that is short enough for an index, and distinct for distinct texts.
pub(super) fn index_key(text: &str) -> String {
    let mut key = escape(text);
    if key.len() > MAX_PLAIN_KEY {
        // What is left, with the hash, is longer than any plain key.
        key.truncate(key.floor_char_boundary(MAX_PLAIN_KEY));
        for byte in Sha256::digest(text) {
            let _ = write!(key, "{byte:02x}");
        }
    }
    key
}

/// The length tells where the name ends, whatever characters it has.
pub(super) fn label_key((name, value): (&String, &String)) -> String {
    index_key(&format!("{}:{name}={value}", name.len()))
}

pub(super) fn damaged(cause: impl Into<Box<dyn Error + Send + Sync>>) -> sqlx::Error {
    sqlx::Error::Decode(cause.into())
}

/// A row from either database.
pub(crate) trait Row: Send {
    fn int(&self, column: usize) -> sqlx::Result<Option<i64>>;
    fn flag(&self, column: usize) -> sqlx::Result<bool>;
    fn optional_text(&self, column: usize) -> sqlx::Result<Option<&str>>;
    fn bytes(&self, column: usize) -> sqlx::Result<Vec<u8>>;

    fn number(&self, column: usize) -> sqlx::Result<u64> {
        required(self.int(column)?)?.try_into().map_err(damaged)
    }

    fn text(&self, column: usize) -> sqlx::Result<&str> {
        required(self.optional_text(column)?)
    }

    fn parsed<T>(&self, column: usize) -> sqlx::Result<T>
    where
        T: FromStr<Err: Error + Send + Sync + 'static>,
    {
        self.text(column)?.parse().map_err(damaged)
    }

    fn optional_time(&self, column: usize) -> sqlx::Result<Option<DateTime<Utc>>> {
        let time = |micros| {
            DateTime::from_timestamp_micros(micros).ok_or_else(|| damaged("a time is out of range"))
        };
        self.int(column)?.map(time).transpose()
    }

    fn time(&self, column: usize) -> sqlx::Result<DateTime<Utc>> {
        required(self.optional_time(column)?)
    }
}

pub(super) fn required<T>(value: Option<T>) -> sqlx::Result<T> {
    value.ok_or_else(|| damaged("a value is missing"))
}

impl<R: sqlx::Row> Row for R
where
    usize: ColumnIndex<R>,
    i64: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    bool: for<'r> Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r str: Decode<'r, R::Database> + Type<R::Database>,
    Vec<u8>: for<'r> Decode<'r, R::Database> + Type<R::Database>,
{
    fn int(&self, column: usize) -> sqlx::Result<Option<i64>> {
        self.try_get(column)
    }

    fn flag(&self, column: usize) -> sqlx::Result<bool> {
        self.try_get(column)
    }

    fn optional_text(&self, column: usize) -> sqlx::Result<Option<&str>> {
        self.try_get(column)
    }

    fn bytes(&self, column: usize) -> sqlx::Result<Vec<u8>> {
        self.try_get(column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_keeps_every_text_and_its_order() {
        let letters = ["", "\0", "\x01", "\x02", "a"];
        let digit = |n: usize, place| letters[n / 5_usize.pow(place) % 5];
        let mut texts: Vec<String> = (0..625)
            .map(|n| (0..4).map(|place| digit(n, place)).collect())
            .collect();
        texts.sort();
        let escaped: Vec<_> = texts.iter().map(|text| escape(text)).collect();
        assert!(escaped.is_sorted() && !escaped.concat().contains('\0'));
        assert!(escaped.iter().map(|text| unescape(text)).eq(texts));
    }

    #[test]
    fn keys_stay_the_same_between_releases() {
        assert_eq!(label_key((&"app".into(), &"a\0".into())), "3:app=a\x01\x01");
        assert_eq!(index_key(&"x".repeat(200)), "x".repeat(200));
        assert_eq!(
            index_key(&"x".repeat(201)),
            "x".repeat(200) + "84a0678c90937f5dcf9994d5866668da6b995109c8ad845410559b48a4ecafed"
        );
    }
}
