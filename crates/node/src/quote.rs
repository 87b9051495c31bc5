//! The only ways in which values enter scripts and units.

use std::collections::BTreeMap;

use crate::Error;

/// Lines of `NAME=value` for a shell to source.
pub fn shell_variables(variables: &[(&str, String)]) -> Result<String, Error> {
    let line =
        |(name, value): &(&str, String)| Ok(format!("{name}={}\n", shlex::try_quote(value)?));
    variables.iter().map(line).collect()
}

/// The text of a unit's `EnvironmentFile=`.
pub(crate) fn environment_file(variables: &BTreeMap<String, String>) -> String {
    let mut text = String::new();
    for (name, value) in variables {
        text.extend([name, "=\""]);
        for c in value.chars() {
            text.extend("\"\\`$".contains(c).then_some('\\'));
            text.push(c);
        }
        text += "\"\n";
    }
    text
}

/// A line that a shell splits into exactly these words.
pub(crate) fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String, Error> {
    Ok(shlex::try_join(words)? + "\n")
}

/// Arguments for a unit's `ExecStart=`, one to a line, in which systemd expands nothing.
pub(crate) fn unit_arguments(arguments: &[String]) -> String {
    let words: Vec<_> = arguments
        .iter()
        .map(|argument| unit_word(argument))
        .collect();
    words.join(" \\\n  ")
}

fn unit_word(word: &str) -> String {
    let harmless = |c: char| c.is_ascii_alphanumeric() || "-_=/.,:".contains(c);
    if !word.is_empty() && word.chars().all(harmless) {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for c in word.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '%' | '$' => quoted.extend([c, c]),
            c if c.is_ascii_control() => quoted += &format!("\\x{:02x}", u32::from(c)),
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

/// Replaces each `{{name}}` in one pass, so that a value is never read as a template.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once("}}").and_then(|(name, rest)| {
            let (_, value) = values.iter().find(|(known, _)| *known == name)?;
            Some([*value, rest])
        });
        text.extend(known.unwrap_or(["{{", piece]));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a 'b' \"c\" $(exit 1) `exit 1` ${HOME} %h \\ \n; d";

    #[test]
    fn a_shell_reads_values_back_unchanged() {
        let script = shell_variables(&[("VALUE", HOSTILE.to_owned())]).unwrap()
            + &shell_line(["printf", "%s|", HOSTILE, ""]).unwrap()
            + "printf %s \"$VALUE\"";
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            format!("{HOSTILE}||{HOSTILE}")
        );
    }

    #[test]
    fn a_unit_argument_stays_one_word_on_one_line() {
        assert_eq!(unit_word("--a=b/c"), "--a=b/c");
        assert_eq!(
            unit_word(HOSTILE),
            r#""a 'b' \"c\" $$(exit 1) `exit 1` $${HOME} %%h \\ \x0a; d""#
        );
    }

    #[test]
    fn a_value_is_not_a_template() {
        assert_eq!(
            fill("{{a}} {{b}}", &[("a", "{{b}}"), ("b", "2")]),
            "{{b}} 2"
        );
    }
}
