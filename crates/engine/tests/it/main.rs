//! The engine against a world in memory, on a paused clock.
#![allow(clippy::unwrap_used)]

mod endings;
mod properties;
mod world;
