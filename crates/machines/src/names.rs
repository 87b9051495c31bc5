//! Names become paths and cgroups, so each is checked before use.

use crate::{Error, Result};

pub(crate) fn check_site(id: &str) -> Result<()> {
    if (1..=32).contains(&id.len()) && id.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error::invalid("site ID", id, "use 1 to 32 of a-z and 0-9"))
}

pub(crate) fn check(what: &'static str, name: &str, longest: usize) -> Result<()> {
    let allowed = |c| is_plain(c) || c == '.' || c == '-';
    if name.len() <= longest && name.starts_with(is_plain) && name.chars().all(allowed) {
        return Ok(());
    }
    let rule =
        format!("use up to {longest} of a-z, 0-9, '.' and '-', starting with a letter or digit");
    Err(Error::invalid(what, name, rule))
}

pub(crate) fn check_device(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=128).contains(&name.len()) && !name.starts_with('.') && name.chars().all(allowed) {
        return Ok(());
    }
    let rule = "use up to 128 letters, digits, '.', '_' and '-', not starting with '.'";
    Err(Error::invalid("device name", name, rule))
}

fn is_plain(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leaves_its_folder_or_looks_like_an_option() {
        for name in ["", ".", "..", "../a", "a/b", "-f", "a b", "A"] {
            assert!(check("name", name, 63).is_err(), "{name:?}");
            assert!(check_site(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn names_may_be_as_long_as_the_limit() {
        assert!(check("name", "a.b-1", 5).is_ok());
        assert!(check("name", "a.b-12", 5).is_err());
        assert!(check_site(&"a".repeat(32)).is_ok());
        assert!(check_site(&"a".repeat(33)).is_err());
    }

    #[test]
    fn a_site_id_has_no_dash_so_that_cgroup_names_of_two_sites_differ() {
        assert!(check_site("a-machine").is_err());
    }
}
