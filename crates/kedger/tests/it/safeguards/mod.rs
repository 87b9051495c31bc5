//! What keeps an operator under pressure from losing or leaking anything.

mod old_state;
mod real;
mod released;
mod slips;

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::operator::Ran;

/// Makes `to` a copy of the folder `from`.
fn copy_folder(from: &Path, to: &Path) {
    _ = fs::remove_dir_all(to);
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    Ran::of(Command::new("cp").arg("-a").args([from, to])).succeeds();
}
