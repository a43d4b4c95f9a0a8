//! `${{ … }}` values in the text of a definition.

use std::borrow::Cow;
use std::fmt;

use super::problem::{closest, quoted};
use super::shift::Shift;

const OPEN: &str = "${{";
const CLOSE: &str = "}}";

const FIXED_NAMES: [(&str, Variable); 9] = [
    ("item", Variable::Item),
    ("run.id", Variable::RunId),
    ("run.target", Variable::Target),
    ("run.url", Variable::Url),
    ("run.state", Variable::RunState),
    ("run.failed-steps", Variable::FailedSteps),
    ("run.scheduled-time", Variable::ScheduledTime),
    ("run.scheduled-date", Variable::ScheduledDate),
    (
        "run.previous-scheduled-time",
        Variable::PreviousScheduledTime,
    ),
];

/// A value that text can name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Param(String),
    Output {
        step: String,
        key: String,
    },
    State {
        step: String,
    },
    Item,
    ItemKey(String),
    RunId,
    FailedSteps,
    ScheduledTime,
    ScheduledDate,
    PreviousScheduledTime,
    /// One of those three, moved through the calendar.
    Shifted(Box<Variable>, Vec<Shift>),
    Var(String),
    Target,
    Url,
    RunState,
}

impl Variable {
    /// Whether it is fixed when a run is created, without being a param.
    pub(crate) fn is_known_at_the_start(&self) -> bool {
        self.is_a_time()
            || matches!(
                self,
                Self::RunId | Self::Shifted(..) | Self::Var(_) | Self::Target | Self::Url
            )
    }

    pub(crate) fn is_known_to_first_release(&self) -> bool {
        !matches!(
            self,
            Self::Shifted(..) | Self::Var(_) | Self::Target | Self::Url | Self::RunState
        )
    }

    fn is_a_time(&self) -> bool {
        matches!(
            self,
            Self::ScheduledTime | Self::ScheduledDate | Self::PreviousScheduledTime
        )
    }
}

/// One `${{ variable ?? 'fallback' }}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expression {
    pub(crate) variable: Variable,
    pub(crate) fallback: Option<String>,
}

/// Whether expanding could change `text`.
pub(crate) fn is_template(text: &str) -> bool {
    text.contains(OPEN)
}

/// The expressions in `text`, up to and including the first that is malformed.
pub(crate) fn expressions(text: &str) -> impl Iterator<Item = Result<Expression, String>> {
    Pieces(text).filter_map(|piece| match piece {
        Ok(Piece::Text(_)) => None,
        Ok(Piece::Value(expression)) => Some(Ok(expression)),
        Err(message) => Some(Err(message)),
    })
}

/// A variable's value, if it has one, or why it may not be used.
pub(crate) type Found<'a> = Result<Option<Cow<'a, str>>, String>;

/// Where text goes once it is expanded, which decides its limit and the advice in errors.
pub(crate) struct Place {
    pub max_bytes: usize,
    pub too_large: &'static str,
    /// A fallback that would make sense here.
    pub fallback: &'static str,
}

impl Place {
    /// An argument or a variable of a program.
    pub const ARGUMENT: Self = Self {
        max_bytes: super::MAX_TEXT_BYTES,
        too_large: "the value is over the limit of 128 KiB: pass an address instead",
        fallback: "none",
    };

    /// A param or a condition, which need never reach a program.
    pub const VALUE: Self = Self {
        max_bytes: 32 << 20,
        too_large: "the value is over the limit of 32 MiB: pass an address instead",
        fallback: "none",
    };

    /// Replaces each expression with its value, in one pass: a value is never expanded again.
    ///
    /// The limit is on what is put together. Text that is one value is borrowed, whatever its size.
    pub fn expand<'a>(
        &self,
        text: &'a str,
        mut lookup: impl FnMut(&Variable) -> Found<'a>,
    ) -> Result<Cow<'a, str>, String> {
        if !is_template(text) {
            return Ok(Cow::Borrowed(text));
        }
        let mut expanded = Cow::Borrowed("");
        for piece in Pieces(text) {
            let value = match piece? {
                Piece::Text(text) => Cow::Borrowed(text),
                Piece::Value(Expression { variable, fallback }) => lookup(&variable)?
                    .or(fallback.map(Cow::Owned))
                    .ok_or_else(|| self.no_value(&variable))?,
            };
            if !expanded.is_empty() && expanded.len() + value.len() > self.max_bytes {
                return Err(self.too_large.to_owned());
            }
            expanded += value;
        }
        Ok(expanded)
    }

    fn no_value(&self, variable: &Variable) -> String {
        let fallback = self.fallback;
        format!(
            "`{variable}` has no value; to go on without it, add a fallback: `{OPEN} {variable} ?? '{fallback}' {CLOSE}`"
        )
    }
}

/// Whether `text` is one expression with nothing but space around it.
pub(super) fn is_one_expression(text: &str) -> bool {
    let mut pieces = Pieces(text.trim());
    !matches!(pieces.next(), None | Some(Ok(Piece::Text(_)))) && pieces.next().is_none()
}

enum Piece<'a> {
    Text(&'a str),
    Value(Expression),
}

/// Cuts up the text that remains.
struct Pieces<'a>(&'a str);

impl<'a> Iterator for Pieces<'a> {
    type Item = Result<Piece<'a>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = std::mem::take(&mut self.0);
        if let Some(rest) = text.strip_prefix("$${{") {
            self.0 = rest;
            return Some(Ok(Piece::Text(OPEN)));
        }
        if let Some(inside) = text.strip_prefix(OPEN) {
            return Some(parse_expression(inside).map(|(expression, rest)| {
                self.0 = rest;
                Piece::Value(expression)
            }));
        }
        let end = text.find(OPEN).map_or(text.len(), |start| {
            start - usize::from(text[..start].ends_with('$'))
        });
        self.0 = &text[end..];
        (end > 0).then(|| Ok(Piece::Text(&text[..end])))
    }
}

/// Reads what follows `${{`, and returns it with the text after its `}}`.
fn parse_expression(text: &str) -> Result<(Expression, &str), String> {
    let (inside, rest) = text.split_once(CLOSE).ok_or_else(|| {
        format!(
            "`{OPEN}` is never closed; add `{CLOSE}`, or write `${OPEN}` for a literal `{OPEN}`"
        )
    })?;
    let Some((name, _)) = inside.split_once("??") else {
        let variable = parse_variable(inside.trim())?;
        return Ok((
            Expression {
                variable,
                fallback: None,
            },
            rest,
        ));
    };
    let variable = parse_variable(name.trim())?;
    let (fallback, rest) = parse_fallback(&text[name.len() + "??".len()..]).ok_or_else(|| {
        format!(
            "a fallback is text in single quotes, with `''` for a quote: `{OPEN} {variable} ?? 'none' {CLOSE}`"
        )
    })?;
    Ok((
        Expression {
            variable,
            fallback: Some(fallback),
        },
        rest,
    ))
}

fn parse_fallback(text: &str) -> Option<(String, &str)> {
    let mut rest = text.trim_start().strip_prefix('\'')?;
    let mut fallback = String::new();
    loop {
        let (part, after) = rest.split_once('\'')?;
        fallback.push_str(part);
        match after.strip_prefix('\'') {
            Some(after) => rest = after,
            None => return Some((fallback, after.trim_start().strip_prefix(CLOSE)?)),
        }
        fallback.push('\'');
    }
}

/// `None` unless `text` is a date or a time with something after it.
fn parse_shifted(text: &str) -> Option<Result<Variable, String>> {
    let is_its_base =
        |(name, variable): &(&str, Variable)| variable.is_a_time() && text.starts_with(name);
    let (name, base) = FIXED_NAMES.into_iter().find(is_its_base)?;
    let rest = &text[name.len()..];
    if !rest.starts_with(char::is_whitespace) {
        return rest
            .starts_with(['+', '-'])
            .then(|| Err(Shift::advice(rest)));
    }
    Some(
        Shift::parse_all(rest.split_whitespace()).and_then(|shifts| {
            if base == Variable::ScheduledDate && shifts.iter().any(|shift| shift.is_in_hours()) {
                return Err("a date has no hours; use `d`, or `run.scheduled-time`".to_owned());
            }
            Ok(Variable::Shifted(Box::new(base), shifts))
        }),
    )
}

fn parse_variable(name: &str) -> Result<Variable, String> {
    if let Some(shifted) = parse_shifted(name) {
        return shifted;
    }
    let word = |text: &str| {
        (!text.is_empty() && !text.contains(char::is_control)).then(|| text.to_owned())
    };
    // A key with a space in it is most likely an operator that we do not have, such as `x || 'y'`.
    let key = |text: &str| word(text).filter(|key| !key.contains(char::is_whitespace));
    let variable = match name.split_once('.') {
        Some(("params", param)) => key(param).map(Variable::Param),
        Some(("vars", var)) => key(var).map(Variable::Var),
        Some(("item", field)) => key(field).map(Variable::ItemKey),
        Some(("steps", rest)) => match rest.split_once(".outputs.") {
            Some((step, output)) => word(step)
                .zip(key(output))
                .map(|(step, key)| Variable::Output { step, key }),
            None => rest
                .strip_suffix(".state")
                .and_then(word)
                .map(|step| Variable::State { step }),
        },
        _ => FIXED_NAMES
            .into_iter()
            .find(|(fixed, _)| *fixed == name)
            .map(|(_, variable)| variable),
    };
    variable.ok_or_else(|| {
        let fixed_names = FIXED_NAMES.map(|(name, _)| name);
        let in_plural = name
            .split_once('.')
            .filter(|(kind, _)| ["param", "var", "step"].contains(kind))
            .map(|(kind, rest)| format!("{kind}s.{rest}"));
        let fix = match in_plural.as_deref().or_else(|| closest(name, fixed_names)) {
            _ if name == "run.previous-scheduled-date" => {
                "for the day before, write `run.scheduled-date - 1d`".to_owned()
            }
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!(
                "write one of params.NAME, vars.NAME, steps.STEP.outputs.KEY, steps.STEP.state, item.KEY, {}, or `${OPEN}` for a literal `{OPEN}`",
                fixed_names.join(", ")
            ),
        };
        format!("{} is not a value; {fix}", quoted(name))
    })
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name) => write!(f, "params.{name}"),
            Self::Output { step, key } => write!(f, "steps.{step}.outputs.{key}"),
            Self::State { step } => write!(f, "steps.{step}.state"),
            Self::Var(name) => write!(f, "vars.{name}"),
            Self::Shifted(base, shifts) => {
                base.fmt(f)?;
                shifts.iter().try_for_each(|shift| write!(f, " {shift}"))
            }
            Self::ItemKey(key) => write!(f, "item.{key}"),
            fixed => FIXED_NAMES
                .iter()
                .filter(|(_, variable)| variable == fixed)
                .try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}
