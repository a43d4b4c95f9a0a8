//! The values that a host gives its runs: its vars, and its address.

use crate::definition::closest;
use crate::definition::names::Vars;
use crate::definition::template::Variable;
use crate::plan::{MAX_PROBLEMS, uses};
use crate::run::Header;
use crate::{Invalid, Plan};

#[derive(Clone, Default)]
pub(super) struct HostValues {
    pub vars: Vars,
    pub url: Option<String>,
}

impl HostValues {
    /// Puts in the header the values that `plan` uses, and its format. Those that the header has
    /// already, from the run that it retries, stay.
    pub fn give(
        &self,
        plan: &Plan,
        header: &mut Header,
        warnings: &mut Vec<String>,
    ) -> Result<(), Invalid> {
        let earlier = std::mem::take(&mut header.vars);
        header.format = plan.format();

        let mut problems = Vec::new();
        for used in uses::all(plan) {
            let variable = &used.expression.variable;
            if !variable.is_known_to_first_release() {
                header.format = 2;
            }
            let missing = match variable {
                Variable::Var(name) => match earlier.get(name).or(self.vars.get(name)) {
                    Some(value) => {
                        header.vars.insert(name.clone(), value.clone());
                        continue;
                    }
                    None => self.no_such_var(name),
                },
                Variable::Url if self.url.is_some() || header.url.is_some() => {
                    header.url = header.url.take().or(self.url.clone());
                    continue;
                }
                Variable::Url => {
                    "`run.url` needs the host's `url`; set that, or add a fallback".to_owned()
                }
                _ => continue,
            };
            if used.expression.fallback.is_none() && problems.len() < MAX_PROBLEMS {
                problems.push(used.site.problem(plan, &used.key, missing));
            }
        }
        for (name, value) in &header.vars {
            if let Some(present) = self.vars.get(name).filter(|present| *present != value) {
                warnings.push(format!(
                    "the var `{name}` stays {value:?}, as in the run that this one retries, though it is now {present:?}; to use that, start a new run"
                ));
            }
        }
        Invalid::unless_empty(problems)
    }

    fn no_such_var(&self, name: &str) -> String {
        match closest(name, self.vars.keys().map(String::as_str)) {
            Some(meant) => format!("the host sets no var `{name}`; did you mean `{meant}`?"),
            None => format!(
                "the host sets no var `{name}`; add it to `vars` in its configuration, or add a fallback"
            ),
        }
    }
}
