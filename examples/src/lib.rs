//! Nothing to link: the programs are in `hosts/`, and the definitions that they run in `workspace/`.

/// The Rust in these pages is compiled as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/alerts.md")]
    struct Alerts;
    #[doc = include_str!("../../docs/catalogs.md")]
    struct Catalogs;
    #[doc = include_str!("../../docs/dashboard.md")]
    struct Dashboard;
    #[doc = include_str!("../../docs/docker.md")]
    struct Docker;
    #[doc = include_str!("../../docs/embedding-tutorial.md")]
    struct EmbeddingTutorial;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/executors.md")]
    struct Executors;
    #[doc = include_str!("../../docs/functions.md")]
    struct Functions;
    #[doc = include_str!("../../docs/kubernetes.md")]
    struct Kubernetes;
    #[doc = include_str!("../../docs/people.md")]
    struct People;
    #[doc = include_str!("../../docs/pools.md")]
    struct Pools;
    #[doc = include_str!("../../docs/reports.md")]
    struct Reports;
    #[doc = include_str!("../../docs/schedules.md")]
    struct Schedules;
    #[doc = include_str!("../../docs/stores.md")]
    struct Stores;
    #[doc = include_str!("../../docs/subscriptions.md")]
    struct Subscriptions;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
}

#[cfg(test)]
mod tests {
    use std::fs;

    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

    /// Each block of Rust in the manual: its page, what follows `rust` on its fence, and its code.
    fn rust_blocks() -> Vec<(String, String, String)> {
        let docs = fs::read_dir(format!("{ROOT}/docs")).expect("the manual");
        let pages = docs
            .map(|entry| format!("docs/{}", entry.expect("a file").file_name().display()))
            .filter(|path| path.ends_with(".md"))
            .chain(["README.md".to_owned()]);
        let mut blocks = Vec::new();
        for page in pages {
            let text = fs::read_to_string(format!("{ROOT}/{page}")).expect("a page");
            for rest in text.split("```rust").skip(1) {
                let (block, _) = rest.split_once("```").expect("the end of the block");
                let (options, code) = block.split_once('\n').expect("a line of code");
                blocks.push((page.clone(), options.to_owned(), code.to_owned()));
            }
        }
        assert!(!blocks.is_empty());
        blocks
    }

    #[test]
    fn every_page_with_rust_is_a_doctest() {
        for (page, ..) in rust_blocks() {
            let attribute = format!(r#"#[doc = include_str!("../../{page}")]"#);
            let mut lines = include_str!("lib.rs").lines();
            assert!(
                lines.any(|line| line.trim() == attribute),
                "add {page} to the module `manual`"
            );
        }
    }

    #[test]
    fn every_block_is_compiled_as_its_reader_sees_it() {
        for (page, options, code) in rust_blocks() {
            assert!(
                ["", ",no_run"].contains(&options.as_str()),
                "{page} has a block with `{options}`"
            );
            for line in code.lines().map(str::trim) {
                let is_hidden = line == "#" || line.starts_with("# ");
                assert!(!is_hidden, "GitHub would show `{line}` in {page}");
                let is_test = line.starts_with("#[test") || line.starts_with("#[tokio::test");
                assert!(!is_test, "rustdoc would not compile the test in {page}");
            }
        }
    }
}
