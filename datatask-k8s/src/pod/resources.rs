//! Requests and limits.

use std::collections::BTreeMap;

use datatask_core::Manifest;
use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// A request and a limit.
type Range = (Option<u64>, Option<u64>);

pub fn resources(manifest: &Manifest, defaults: Option<&Manifest>) -> ResourceRequirements {
    let (mut requests, mut limits) = (BTreeMap::new(), BTreeMap::new());
    let kinds = [
        ("cpu", "m", cpu as fn(&Manifest) -> Range),
        ("memory", "", memory),
        ("nvidia.com/gpu", "", gpus),
    ];
    for (name, unit, range) in kinds {
        let (request, limit) = fill(range(manifest), defaults.map(range).unwrap_or_default());
        let entry = |amount| (name.to_owned(), Quantity(format!("{amount}{unit}")));
        requests.extend(request.map(entry));
        limits.extend(limit.map(entry));
    }
    ResourceRequirements {
        requests: Some(requests),
        limits: Some(limits),
        ..Default::default()
    }
}

/// A default gives way rather than put a request above its limit.
fn fill((request, limit): Range, (default_request, default_limit): Range) -> Range {
    (
        request.or(default_request.map(|default| default.min(limit.unwrap_or(default)))),
        limit.or(default_limit.map(|default| default.max(request.unwrap_or(default)))),
    )
}

fn cpu(manifest: &Manifest) -> Range {
    let amounts = [manifest.cpu_request(), manifest.cpu_limit()];
    amounts.map(|cpu| cpu.map(|cpu| cpu.millis())).into()
}

fn memory(manifest: &Manifest) -> Range {
    let amounts = [manifest.memory_request(), manifest.memory_limit()];
    amounts.map(|size| size.map(|size| size.bytes())).into()
}

fn gpus(manifest: &Manifest) -> Range {
    (None, manifest.gpu_limit().map(u64::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_never_puts_a_request_above_its_limit() {
        let defaults = (Some(100), Some(200));
        assert_eq!(fill((None, None), defaults), defaults);
        assert_eq!(fill((None, Some(50)), defaults), (Some(50), Some(50)));
        assert_eq!(fill((Some(300), None), defaults), (Some(300), Some(300)));
        assert_eq!(fill((Some(10), None), defaults), (Some(10), Some(200)));
    }
}
