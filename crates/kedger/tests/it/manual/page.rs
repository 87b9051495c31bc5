//! The pages, in as much of Markdown as they use.

use std::fs;

use crate::support::workspace;

pub struct Page {
    /// From the top of the repository.
    pub path: String,
    /// All but the code blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The last one before it.
    pub heading: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = fs::read_dir(workspace().join("docs")).unwrap();
        docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()))
            .filter(|path| path.ends_with(".md"))
            .chain(["README.md", "CONTRIBUTING.md"].map(str::to_owned))
            .map(|path| Self::read(&path))
            .collect()
    }

    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(workspace().join(path)).unwrap();
        let (mut prose, mut blocks, mut heading) = (String::new(), Vec::new(), "");
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(language) = line.strip_prefix("```") {
                let inside = lines.by_ref().take_while(|line| *line != "```");
                blocks.push(Block {
                    heading: heading.to_owned(),
                    language: language.to_owned(),
                    text: inside.collect::<Vec<_>>().join("\n"),
                });
            } else {
                heading = as_heading(line).unwrap_or(heading);
                prose.extend([line, "\n"]);
            }
        }
        Self {
            path: path.to_owned(),
            prose,
            blocks,
        }
    }

    /// The text of its first block in that language, below that heading.
    pub fn block(&self, heading: &str, language: &str) -> &Block {
        let mut blocks = self.blocks.iter();
        let found = blocks.find(|it| it.heading == heading && it.language == language);
        found.unwrap_or_else(|| panic!("{} has no {language} under {heading}", self.path))
    }

    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.prose.lines().filter_map(as_heading)
    }
}

impl Block {
    /// Its lines for a shell, with continued ones joined. Other kinds of block have none.
    pub fn commands(&self) -> Vec<String> {
        let text = self.text.replace("\\\n", " ");
        let lines = text.lines().filter_map(|line| match &*self.language {
            "sh" => Some(line),
            "console" => line.strip_prefix("$ "),
            _ => None,
        });
        lines.map(str::to_owned).collect()
    }
}

fn as_heading(line: &str) -> Option<&str> {
    let rest = line.strip_prefix('#')?;
    Some(rest.trim_start_matches('#').trim())
}
