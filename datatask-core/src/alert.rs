//! What someone should be told.
