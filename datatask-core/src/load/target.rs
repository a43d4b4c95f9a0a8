//! What can be run.

use crate::catalog::Entry;
use crate::{Definition, Manifest, Pipeline, Plan, Reference};

/// What to run: a reference into the catalog, a definition built in code, a catalog's [`Entry`] or
/// a [`Plan`]. Each of those converts into it, as does the text of a reference.
#[derive(Clone, Debug)]
pub struct Target(pub(crate) Kind);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Parsed when it is planned, where an error can be returned.
    Reference(String),
    Definition(Definition),
    Entry(Entry),
    Plan(Plan),
    /// The definition of an earlier plan, with the tasks that it names as they are now.
    Refreshed(Plan),
}

macro_rules! target_from {
    ($($type:ty => |$value:ident| $kind:expr,)*) => {$(
        impl From<$type> for Target {
            fn from($value: $type) -> Self {
                Self($kind)
            }
        }
    )*};
}

target_from! {
    &str => |text| Kind::Reference(text.to_owned()),
    &String => |text| Kind::Reference(text.clone()),
    String => |text| Kind::Reference(text),
    Reference => |reference| Kind::Reference(reference.to_string()),
    &Reference => |reference| Kind::Reference(reference.to_string()),
    Manifest => |manifest| Kind::Definition(manifest.into()),
    Pipeline => |pipeline| Kind::Definition(pipeline.into()),
    &Manifest => |manifest| Kind::Definition(manifest.clone().into()),
    &Pipeline => |pipeline| Kind::Definition(pipeline.clone().into()),
    Definition => |definition| Kind::Definition(definition),
    Entry => |entry| Kind::Entry(entry),
    Plan => |plan| Kind::Plan(plan),
}

impl Target {
    /// What `plan` was made from, as it is now.
    pub(crate) fn refreshed(plan: &Plan) -> Self {
        plan.reference()
            .map_or_else(|| Self(Kind::Refreshed(plan.clone())), Self::from)
    }
}
