//! The state and backups in a real Swift.
