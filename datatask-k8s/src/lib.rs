//! Runs DataTask jobs and services on Kubernetes.
//!
//! [`KubernetesExecutor`] runs each attempt as a Job, and [`KubernetesDeployer`] keeps services
//! running as Deployments. A namespace and a Role are the whole installation: there are no custom
//! resources and no helper containers.
//!
//! # Choosing an API version
//!
//! `k8s-openapi` needs exactly one version feature, and only the final binary may choose it. Add
//! this beside `datatask-k8s`, unless your program already picks one:
//!
//! ```toml
//! k8s-openapi = { version = "0.29", features = ["earliest"] }
//! ```

#[macro_use]
mod setters;

mod cluster;
mod deployer;
mod executor;
mod logs;
mod obstacle;
mod pod;

pub use deployer::{IngressSettings, KubernetesDeployer, KubernetesDeployerBuilder};
pub use executor::{KubernetesExecutor, KubernetesExecutorBuilder};
/// The Kubernetes client that this crate is built on, for hosts that bring their own connection.
pub use kube;
pub use pod::Restrictions;
