//! SQLite and PostgreSQL stores for DataTask.
//!
//! | Store | Feature | For |
//! |---|---|---|
//! | `SqliteStore` | `sqlite` (default) | Any number of processes on one machine |
//! | `PostgresStore` | `postgres` | Engines on several machines |
//!
//! Each creates and upgrades its own tables, and makes a write durable before it acknowledges it.
//! Pass one to the engine's builder.

#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod connections;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod database;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod migrations;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
