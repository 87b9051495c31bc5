//! What each operation does when nothing goes wrong. Indented lines are what an action has done.

use crate::scenarios::{Operation, Shape, for_every_operation};

for_every_operation!(converges_and_keeps_its_order);

/// Every shape must converge, and the largest that has the operation gives the snapshot.
fn converges_and_keeps_its_order(name: &str, operation: Operation) {
    let mut largest = None;
    for shape in Shape::ALL {
        if let Some(mut scenario) = operation(shape.build()) {
            largest = Some(format!("# Shape::{shape:?}\n{}", scenario.converge()));
        }
    }
    let transcript = largest.expect("a shape that has the operation");
    insta::assert_snapshot!(name, transcript);
}
