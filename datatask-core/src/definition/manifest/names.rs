//! The secrets and volumes that a manifest names.

use super::Fields;
use crate::definition::names::{self, SecretAliases, Vars};
use crate::definition::problem::At;
use crate::definition::rules::Templates;

/// Each of those names that holds `${{`, with its key path.
pub(super) fn templates(fields: &Fields) -> Vec<(String, &str)> {
    let (mut templates, at) = (Templates::default(), At::Root);
    templates.add_secret_names(&at, &fields.env);
    templates.add(
        &at.key("svc-account-secret"),
        fields.svc_account_secret.as_deref(),
    );
    for (index, name) in fields.image_pull_secrets.iter().enumerate() {
        templates.add(&at.key("image-pull-secrets").index(index), Some(name));
    }
    for (index, volume) in fields.volumes.iter().enumerate() {
        templates.add(
            &at.key("volumes").index(index).key("name"),
            Some(volume.name()),
        );
    }
    templates.0
}

pub(super) fn alias_secrets(fields: &mut Fields, aliases: &SecretAliases) {
    for variable in &mut fields.env {
        variable.alias_secret(aliases);
    }
    let others = fields.svc_account_secret.iter_mut();
    for name in others.chain(&mut fields.image_pull_secrets) {
        names::alias(name, aliases);
    }
}

/// An error is the key at fault, and what is wrong with it.
pub(super) fn fill(fields: &mut Fields, vars: &Vars) -> Result<(), (String, String)> {
    for (index, variable) in fields.env.iter_mut().enumerate() {
        let at = |message| (format!("env[{index}]"), message);
        variable.fill_secret_name(vars).map_err(at)?;
    }
    if let Some(name) = &mut fields.svc_account_secret {
        names::fill(name, vars).map_err(|message| ("svc-account-secret".to_owned(), message))?;
    }
    for (index, name) in fields.image_pull_secrets.iter_mut().enumerate() {
        names::fill(name, vars)
            .map_err(|message| (format!("image-pull-secrets[{index}]"), message))?;
    }
    for (index, volume) in fields.volumes.iter_mut().enumerate() {
        let at = |message| (format!("volumes[{index}].name"), message);
        names::fill(volume.name_mut(), vars).map_err(at)?;
    }
    Ok(())
}
