//! The manual's links lead somewhere, and its snippets are all compiled.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Each page's path from the root, and its text.
fn pages() -> Vec<(String, String)> {
    let mut pages = Vec::new();
    for folder in ["", "docs/", "bench/"] {
        for entry in fs::read_dir(root().join(folder)).unwrap().map(Result::unwrap) {
            let path = format!("{folder}{}", entry.file_name().display());
            if path.ends_with(".md") {
                pages.push((path, fs::read_to_string(entry.path()).unwrap()));
            }
        }
    }
    assert!(pages.len() > 10);
    pages
}

fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let page = fs::read_to_string(page).unwrap();
    prose(&page).filter(|line| line.starts_with('#')).any(|line| {
        let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let links = prose(&text).flat_map(|line| line.split("](").skip(1));
        for link in links.filter_map(|rest| rest.split(')').next()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let page = root().join(&path);
            let target = if file.is_empty() { page } else { page.parent().unwrap().join(file) };
            let leads = target.exists() && (anchor.is_empty() || has_heading(&target, anchor));
            if !leads && !link.contains("://") {
                broken.push(format!("{path}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let listed = include_str!("../../src/manual.rs");
    let mut missing = pages();
    for (path, text) in &missing {
        let mut fences = text.lines().filter(|line| line.trim_start().starts_with("```"));
        assert!(!fences.any(|fence| fence.contains("ignore")), "{path} ignores a snippet");
    }
    missing
        .retain(|(path, text)| text.contains("```rust") && !listed.contains(&format!("{path:?}")));
    let missing: Vec<_> = missing.into_iter().map(|(path, _)| path).collect();
    assert!(missing.is_empty(), "add {missing:?} to src/manual.rs");
}
