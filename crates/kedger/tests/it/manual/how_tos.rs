//! What the how-tos have for other programs, checked by those programs.

use super::page::Page;
use crate::operator::{Operator, Ran};

#[test]
fn actionlint_accepts_the_workflow_and_would_notice_a_slip() {
    let (operator, page) = (Operator::new(), Page::read("docs/git.md"));
    let workflow = &page.block("Add the pipeline", "yml").text;
    let lint = |text: &str| {
        operator.write("workflow.yaml", text);
        Ran::of(operator.command("actionlint").arg("workflow.yaml"))
    };
    lint(workflow).succeeds();
    assert_eq!(
        lint(&workflow.replace("needs: plan", "needs: pan")).status,
        Some(1)
    );
}

#[test]
fn promtool_accepts_the_alerts() {
    let (operator, page) = (Operator::new(), Page::read("docs/monitoring.md"));
    operator.write("rules.yaml", &page.block("Alerts from outside", "yml").text);
    let checked = Ran::of(
        operator
            .command("promtool")
            .args(["check", "rules", "rules.yaml"]),
    );
    assert!(checked.succeeds().contains("6 rules found"));
}
