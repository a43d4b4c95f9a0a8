//! What a job says about its own work.
