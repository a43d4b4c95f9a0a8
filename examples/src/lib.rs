//! Nothing to link: the programs are in `hosts/`, and the definitions that they run in `workspace/`.

/// The programs in these pages are compiled as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/alerts.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/pools.md")]
#[doc = include_str!("../../docs/schedules.md")]
#[doc = include_str!("../../docs/subscriptions.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
