//! A dashboard and JSON API for DataTask, as an axum router.
