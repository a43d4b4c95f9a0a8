//! SQLite and PostgreSQL stores for DataTask.
