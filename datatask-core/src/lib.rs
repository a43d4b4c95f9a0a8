//! An embeddable engine for containerised data jobs, pipelines and schedules.
