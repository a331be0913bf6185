//! Compiles every Rust snippet of the manual. `docs` and `README.md` are links in this crate, so
//! that its package has them too.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../", $path))] mod $name {})*
    };
}

pages! {
    authorization = "docs/authorization.md",
    client = "docs/client.md",
    files = "docs/files.md",
    deployment = "docs/deployment.md",
    from_rmcp = "docs/from-rmcp.md",
    limits = "docs/limits.md",
    observability = "docs/observability.md",
    questions = "docs/questions.md",
    readme = "README.md",
    server = "docs/server.md",
    skills = "docs/skills.md",
    tasks = "docs/tasks.md",
    testing = "docs/testing.md",
    views = "docs/views.md",
}
