//! Takes a model cluster through every operation, with the real planner.

mod interruptions;
mod known_gaps;
mod model;
mod repair;
mod sabotage;
mod scenarios;
mod transcripts;
