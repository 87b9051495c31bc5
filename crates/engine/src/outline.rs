//! A graph's steps and their order, as data and as a drawing.

use std::collections::BTreeSet;

use crate::{Action, Name};

/// Each step's subject, unless it has nothing to do, and the steps that it comes after.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline(pub(crate) Vec<Vertex>);

pub(crate) type Vertex = (Option<(Action, Name)>, Vec<usize>);

impl Outline {
    /// For Graphviz.
    pub fn to_dot(&self) -> String {
        let mut text = "digraph plan {\n  rankdir=LR;\n  node [shape=box];\n".to_owned();
        for (index, action, name) in self.jobs() {
            let label = format!("{action} {name}").replace('\\', "\\\\");
            let label = label.replace('"', "\\\"");
            let style = if action == Action::Wait {
                ", style=rounded"
            } else {
                ""
            };
            text += &format!("  s{index} [label=\"{label}\"{style}];\n");
        }
        for (from, to) in self.edges() {
            text += &format!("  s{from} -> s{to};\n");
        }
        text + "}\n"
    }

    pub fn to_mermaid(&self) -> String {
        let mut text = "flowchart LR\n".to_owned();
        for (index, action, name) in self.jobs() {
            let escape = |c: char| match c.is_alphanumeric() || " .-_/:".contains(c) {
                true => c.to_string(),
                false => format!("#{};", u32::from(c)),
            };
            let label: String = format!("{action} {name}").chars().map(escape).collect();
            let (open, close) = if action == Action::Wait {
                ('(', ')')
            } else {
                ('[', ']')
            };
            text += &format!("  s{index}{open}\"{label}\"{close}\n");
        }
        for (from, to) in self.edges() {
            text += &format!("  s{from} --> s{to}\n");
        }
        text
    }

    fn jobs(&self) -> impl Iterator<Item = (usize, Action, &Name)> {
        let steps = self.0.iter().enumerate();
        steps.filter_map(|(index, (job, _))| job.as_ref().map(|job| (index, job.0, &job.1)))
    }

    /// Steps with nothing to do are left out, and their dependents are linked to their inputs.
    fn edges(&self) -> Vec<(usize, usize)> {
        let mut edges = Vec::new();
        for (to, ..) in self.jobs() {
            let (mut open, mut seen) = (self.0[to].1.clone(), BTreeSet::new());
            while let Some(from) = open.pop() {
                match &self.0[from] {
                    _ if !seen.insert(from) => {}
                    (Some(_), _) => edges.push((from, to)),
                    (None, earlier) => open.extend(earlier),
                }
            }
        }
        edges.sort_unstable();
        edges
    }
}

#[cfg(test)]
mod tests {
    use crate::{Found, Graph, Name, Work};

    #[test]
    fn a_drawing_passes_over_what_is_in_place_and_keeps_names_as_text() {
        let mut graph = Graph::new();
        let missing = Found::Missing(String::new());
        let network = Name::new("network", "\"a\"");
        let network = graph.ensure(network, (), missing, Work::new(|(), _| async { Ok(()) }));
        let known = graph.given(network, ());
        graph.wait(
            Name::new("API", "b"),
            known,
            Work::new(|(), _| async { Ok(()) }),
        );
        let outline = graph.plan().outline;
        assert_eq!(
            outline.to_mermaid(),
            "flowchart LR\n  s0[\"create network #34;a#34;\"]\n  s2(\"await API b\")\n  s0 --> s2\n"
        );
        let dot = outline.to_dot();
        assert!(dot.contains(r#"s0 [label="create network \"a\""];"#) && dot.contains("s0 -> s2;"));
    }
}
