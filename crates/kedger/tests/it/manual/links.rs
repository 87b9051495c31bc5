//! Links between the pages.

use super::page::Page;
use crate::support::workspace;

/// Where a page's links lead, but for those that leave the repository.
fn targets(page: &Page) -> impl Iterator<Item = &str> {
    let targets = page.prose.split("](").skip(1);
    targets
        .map(|rest| rest.split_once(')').unwrap().0)
        .filter(|target| !target.contains("://"))
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}

fn resolves(page: &Page, target: &str) -> bool {
    let (file, wanted) = target.split_once('#').unwrap_or((target, ""));
    let folder = page.path.rfind('/').map_or("", |end| &page.path[..=end]);
    let path = match file {
        "" => page.path.clone(),
        file => format!("{folder}{file}"),
    };
    workspace().join(&path).exists()
        && (wanted.is_empty() || Page::read(&path).headings().any(|it| anchor(it) == wanted))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in Page::all() {
        for target in targets(&page) {
            count += 1;
            if !resolves(&page, target) {
                broken.push(format!("{}: {target}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "\n{}", broken.join("\n"));
    assert!(count >= 200, "only {count} links");

    let readme = Page::read("README.md");
    for wrong in ["docs/absent.md", "docs/state.md#absent", "#absent"] {
        assert!(!resolves(&readme, wrong), "{wrong}");
    }
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Page::read("README.md");
    for page in Page::all() {
        let is_listed = targets(&readme).any(|target| target == page.path);
        assert!(is_listed || page.path == readme.path, "{}", page.path);
    }
}
