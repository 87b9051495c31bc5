//! Rewrites a template's actions, so that Helm evaluates them as kOps does. Every line keeps its
//! number, and wrong syntax is passed on for Helm to report.

use kedger_spec::{Place, Problem, Source};

use super::literal;

/// The functions of `program.tpl` that take arguments.
const OWN: [&str; 6] = [
    "ChannelRecommendedImage",
    "ChannelRecommendedKubernetesUpgradeVersion",
    "env",
    "expandenv",
    "fail",
    "indent",
];
const OWN_CONSTANT: &str = "ChannelRecommendedKopsKubernetesVersion";
/// kOps lacks these, and Helm would report their errors without a line.
const ONLY_HELMS: [&str; 3] = ["lookup", "required", "tpl"];

#[derive(Default)]
pub(super) struct Translation {
    pub text: String,
    /// The names after `define`, with their quotes.
    pub defines: Vec<String>,
    pub reads_environment: bool,
}

/// An action's pipeline, or one in parentheses.
#[derive(Default)]
struct Pipeline<'t> {
    /// Where it begins in the translation.
    start: usize,
    /// The function of `program.tpl` that its current command calls.
    call: Option<&'t str>,
}

struct Translator<'t> {
    rest: &'t str,
    line: usize,
    /// The user's name for the file, and Helm's.
    name: &'t str,
    path: &'t str,
    fails_on_missing: bool,
    done: Translation,
}

pub(super) fn translate(
    source: &Source,
    path: &str,
    fails_on_missing: bool,
) -> Result<Translation, Problem> {
    let text = source.text()?;
    let mut translator = Translator {
        rest: &text,
        line: 1,
        name: &source.name,
        path,
        fails_on_missing,
        done: Translation::default(),
    };
    while let Some(start) = translator.rest.find("{{") {
        translator.copy(start + 2);
        translator.action()?;
    }
    translator.copy(translator.rest.len());
    Ok(translator.done)
}

impl<'t> Translator<'t> {
    fn action(&mut self) -> Result<(), Problem> {
        let (mut current, mut outer) = (Pipeline::default(), Vec::new());
        while let Some(next) = self.rest.chars().next() {
            if self.rest.starts_with("}}") || self.rest.starts_with("-}}") {
                break;
            }
            match next {
                '"' | '\'' | '`' => self.copy(quoted_length(self.rest, next)),
                '/' if self.rest.starts_with("/*") => {
                    self.copy(self.rest.find("*/").map_or(self.rest.len(), |end| end + 2));
                }
                '(' => {
                    let start = self.done.text.len();
                    outer.push(std::mem::replace(
                        &mut current,
                        Pipeline { start, call: None },
                    ));
                    self.copy(1);
                }
                ')' if !outer.is_empty() => {
                    self.end_command(&mut current);
                    self.copy(1);
                    let value = self.done.text.split_off(current.start);
                    self.fields_of(&value);
                    current = outer.pop().unwrap_or_default();
                }
                '|' => {
                    self.end_command(&mut current);
                    self.copy(1);
                }
                '$' => {
                    let variable = self.take(1 + word_length(&self.rest[1..]));
                    self.fields_of(variable);
                }
                '.' if field_length(self.rest) > 0 => self.fields_of(""),
                _ if word_length(self.rest) > 0 => self.word(&mut current)?,
                _ => self.copy(next.len_utf8()),
            }
        }
        self.end_command(&mut current);
        Ok(())
    }

    /// A keyword, a number or a function.
    fn word(&mut self, pipeline: &mut Pipeline<'t>) -> Result<(), Problem> {
        let word = self.take(word_length(self.rest));
        self.done.reads_environment |= matches!(word, "env" | "expandenv");
        if word == "define" {
            let name = self.rest.trim_start();
            self.done
                .defines
                .push(name[..quoted_length(name, '"')].to_owned());
        }
        let replacement = match word {
            OWN_CONSTANT => format!("(include \"kedger.{word}\" 0)"),
            // Helm's reads only mappings.
            "fromJson" => "mustFromJson".to_owned(),
            _ if OWN.contains(&word) => {
                pipeline.call = Some(word);
                format!("list {}", self.place())
            }
            _ if ONLY_HELMS.contains(&word) => {
                let (file, line) = (self.name.to_owned(), self.line);
                let message = format!("function {word:?} not defined");
                return Err(Problem::new(Some(Place::Line { file, line }), message));
            }
            _ => word.to_owned(),
        };
        self.done.text += &replacement;
        while field_length(self.rest) > 0 {
            self.copy(field_length(self.rest));
        }
        Ok(())
    }

    /// Only a named template can stand for a function, and it takes one argument: the list of them all.
    fn end_command(&mut self, pipeline: &mut Pipeline) {
        if let Some(name) = pipeline.call.take() {
            self.done.text += &format!(" | include \"kedger.{name}\" ");
        }
    }

    /// Writes `value`, which is empty for the dot, with the fields that follow it.
    ///
    /// In Helm a missing key is nil, and a field of that is an error. In kOps the missing key is an
    /// error, or else its fields are missing too.
    fn fields_of(&mut self, value: &str) {
        let mut fields = Vec::new();
        while field_length(self.rest) > 0 {
            fields.push(self.take(field_length(self.rest)));
        }
        let expression = match fields.split_first() {
            None => value.to_owned(),
            Some(_) if self.fails_on_missing => self.checked(value, &fields),
            Some((first, others)) => (others.iter())
                .fold(format!("{value}{first}"), |holder, field| {
                    format!("({holder}){field}")
                }),
        };
        self.done.text += &expression;
    }

    fn checked(&self, value: &str, fields: &[&str]) -> String {
        let (holder, reference, shown) = match value {
            "" => (".".to_owned(), "", ""),
            // It is evaluated only once, since it may change a value.
            _ if value.starts_with('(') => (format!("($kedger := {value})"), "$kedger", "(...)"),
            _ => (value.to_owned(), value, value),
        };
        let keys = Vec::from_iter(fields.iter().map(|field| literal(&field[1..]))).join(" ");
        let (place, fields) = (self.place(), fields.concat());
        let shown = literal(&format!("{shown}{fields}"));
        format!(
            "(or (include \"kedger.need\" (list {place} {shown} {holder} {keys})) {reference}{fields})"
        )
    }

    fn place(&self) -> String {
        literal(&format!("{}:{}", self.path, self.line))
    }

    fn take(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn copy(&mut self, length: usize) {
        let taken = self.take(length);
        self.done.text += taken;
    }
}

fn word_length(text: &str) -> usize {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    end.unwrap_or(text.len())
}

/// That of `.name`. A dot before a digit is part of a number.
fn field_length(text: &str) -> usize {
    let name = text
        .strip_prefix('.')
        .filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()));
    match name.map(word_length) {
        None | Some(0) => 0,
        Some(length) => 1 + length,
    }
}

/// That of the string or character with which `text` begins, with its quotes.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return at + 1;
        } else if c == '\\' && quote != '`' {
            chars.next();
        }
    }
    text.len()
}
