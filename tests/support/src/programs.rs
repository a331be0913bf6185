//! Where the programs and files that tests need are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this crate is in tests/support")
}

/// Node.js 26 or later. Any script in the workspace can import the pinned npm packages.
pub fn node() -> Command {
    let node = installed(".tools/bin/node");
    // Scripts that start `node` themselves must get the same one.
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = [root().join(".tools/bin")].into_iter().chain(env::split_paths(&inherited));
    let mut command = Command::new(node);
    command.env("PATH", env::join_paths(path).expect("a valid PATH"));
    command
}

/// A command of a pinned npm package, such as `mcp-server-everything`.
pub fn npm_bin(name: &str) -> Command {
    let mut command = node();
    command.arg(installed(&format!("node_modules/.bin/{name}")));
    command
}

/// Python, with the pinned packages.
pub fn python() -> Command {
    Command::new(installed(".tools/venv/bin/python"))
}

/// A file in `tests/peers`.
pub fn peer_script(name: &str) -> PathBuf {
    root().join("tests/peers").join(name)
}

/// A binary of the workspace, as last built. For a package's own, prefer `CARGO_BIN_EXE_*`, which
/// cargo keeps fresh.
pub fn binary(name: &str) -> PathBuf {
    built(name, "", "--bin")
}

/// An example of the workspace, as last built.
pub fn example(name: &str) -> PathBuf {
    built(name, "examples", "--example")
}

/// The specification's schemas and examples, in one folder for each revision. A test that calls
/// this is marked `#[ignore = "needs MCP_SPEC_DIR"]`, and `.ci/run` runs it.
pub fn spec_dir() -> PathBuf {
    env::var_os("MCP_SPEC_DIR").expect("set MCP_SPEC_DIR to the folder of MCP schemas").into()
}

pub(crate) fn installed(relative: &str) -> PathBuf {
    let path = root().join(relative);
    assert!(path.exists(), "{relative} is missing: run scripts/setup");
    path
}

/// Where cargo keeps the output of each crate, in `PACKAGE/HASH/out`.
pub fn build_dir() -> PathBuf {
    let test = env::current_exe().expect("the path of the running test");
    test.ancestors().nth(4).expect("tests run from target/PROFILE/build/PACKAGE/HASH/out").into()
}

fn built(name: &str, folder: &str, flag: &str) -> PathBuf {
    let folder = build_dir().with_file_name(folder);
    let path = folder.join(format!("{name}{}", env::consts::EXE_SUFFIX));
    assert!(path.exists(), "{name} is not built: run `cargo build --workspace {flag} {name}`");
    path
}
