//! Kubernetes' requests and limits, in Docker's terms.

use bollard::models::{DeviceRequest, HostConfig};
use datatask_core::definition::{Cpu, Manifest, Memory};

const LEAST_MEMORY: u64 = 6 << 20;
const LEAST_MILLICPUS: u64 = 10;
const SHARES_PER_CPU: u64 = 1024;
const FEWEST_SHARES: u64 = 2;
const MOST_SHARES: u64 = 262_144;

/// The limits nearest to the manifest's that a daemon with `cpus` accepts, and what was changed.
pub(super) fn limits(manifest: &Manifest, cpus: u64) -> (HostConfig, Vec<String>) {
    let mut warnings = Vec::new();
    let millicpus = manifest.cpu_limit().map(Cpu::millis).map(|asked| {
        let given = asked.clamp(LEAST_MILLICPUS, cpus.saturating_mul(1000));
        if given != asked {
            warnings.push(format!(
                "`cpu-limit` is taken as {given}m: this daemon allows {LEAST_MILLICPUS}m to {cpus} CPUs"
            ));
        }
        given
    });
    let mut memory = |key: &str, asked: Option<Memory>| {
        let asked = asked?.bytes();
        if asked < LEAST_MEMORY {
            warnings.push(format!(
                "`{key}` is taken as 6Mi, the least that Docker allows"
            ));
        }
        Some(signed(asked.max(LEAST_MEMORY)))
    };
    let memory_limit = memory("memory-limit", manifest.memory_limit());
    let shares = |request: Cpu| {
        let shares = request.millis().saturating_mul(SHARES_PER_CPU) / 1000;
        signed(shares.clamp(FEWEST_SHARES, MOST_SHARES))
    };
    let gpus = |count: u32| DeviceRequest {
        driver: Some("nvidia".to_owned()),
        count: Some(count.into()),
        capabilities: Some(vec![vec!["gpu".to_owned()]]),
        ..DeviceRequest::default()
    };
    let config = HostConfig {
        nano_cpus: millicpus.map(|millis| signed(millis.saturating_mul(1_000_000))),
        cpu_shares: manifest.cpu_request().map(shares),
        memory: memory_limit,
        // Left unset, it would let the container swap as much again.
        memory_swap: memory_limit,
        memory_reservation: memory("memory-request", manifest.memory_request()),
        shm_size: manifest.shm_size().map(signed),
        device_requests: (manifest.gpu_limit().filter(|&count| count > 0))
            .map(|count| vec![gpus(count)]),
        ..HostConfig::default()
    };
    (config, warnings)
}

fn signed(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_asked_of_the_nvidia_driver() {
        let requests = |count| {
            let manifest = Manifest::builder("x").gpu_limit(count).build().unwrap();
            serde_json::to_value(limits(&manifest, 4).0.device_requests).unwrap()
        };
        let two = serde_json::json!([{"Driver": "nvidia", "Count": 2, "Capabilities": [["gpu"]]}]);
        assert_eq!(requests(2), two);
    }
}
