//! DataTask's benchmarks, each beside its peer.
