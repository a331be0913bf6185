//! What the compiler says of likely mistakes. Each case is checked against the library as it was
//! built for these tests, which is far quicker than a cargo project for each.

use std::{env, fs, path::PathBuf, process::Command};

use rondo_test_support::{build_dir, run};

/// The errors for a crate with this `source`, which are none if it compiles.
fn errors(source: &str) -> String {
    let inside =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let outputs = |package| inside(package).map(|build| build.join("out"));
    let builds = outputs(build_dir().join("rondo-mcp")).flat_map(inside);
    let library = builds
        .filter(|file| file.extension().is_some_and(|it| it == "rlib"))
        .max_by_key(|file| file.metadata().unwrap().modified().unwrap())
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("case.rs");
    fs::write(&file, format!("use rondo_mcp::*;\n{source}")).unwrap();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args([
        "--edition=2024",
        "--crate-type=lib",
        "--emit=metadata",
        "-Awarnings",
        "--out-dir",
    ]);
    rustc.args([folder.path(), &file]);
    let all = inside(build_dir()).flat_map(outputs);
    rustc.args(all.map(|output| format!("-Ldependency={}", output.display())));
    let output = run(rustc.arg(format!("--extern=rondo_mcp={}", library.display())));
    String::from_utf8(output.stderr).unwrap()
}

/// The cases share one run of the compiler, which reports them all.
fn assert_advises(cases: &[(&str, &str)]) {
    let modules = cases
        .iter()
        .enumerate()
        .map(|(n, (code, _))| format!("mod m{n} {{ use super::*; {code} }}\n"));
    let errors = errors(&modules.collect::<String>());
    for (line, (code, advice)) in (2..).zip(cases) {
        let at = format!("case.rs:{line}:");
        let advised =
            errors.split("\n\n").any(|error| error.contains(&at) && error.contains(advice));
        assert!(advised, "nothing says {advice:?} of {code:?}:\n{errors}");
    }
}

#[test]
fn a_server_needs_no_crate_but_this_one() {
    let source = "#[tool] fn f(cx: &Context, a: u8) -> Result<u8> { Ok(a) }
        fn server() -> Server { Server::new(\"a\", \"1\").tool(f::tool()) }";
    assert_eq!(errors(source), "");
}

#[test]
fn the_macros_name_the_fix() {
    assert_advises(&[
        ("#[tool(readonly)] fn f() {}", "use one of: name, title"),
        ("#[prompt(destructive)] fn f() {}", "unknown option `destructive`"),
        ("#[tool(title)] fn f() {}", "write `title = ...`"),
        ("#[tool(resumable = true)] fn f() {}", "with no value"),
        ("#[resource] fn f() {}", "a resource starts with its URI"),
        ("#[tool] fn f<T>(a: T) {}", "cannot be generic"),
        ("struct S; impl S { #[tool] fn f(&self) {} }", "take `State<YourType>`"),
        ("#[tool] fn f(a: &[u8]) {}", "must own its value"),
        ("#[tool] fn f((a, b): (u8, u8)) {}", "mark it `#[args]`"),
        ("#[tool] fn f(#[args] a: NoArgs, b: u8) {}", "move the others into its struct"),
        ("#[tool] fn f(#[complete(g)] a: String) {}", "for a tool, use an enum"),
        ("#[prompt] fn f(#[header(\"A\")] a: String) {}", "only a tool's arguments"),
    ]);
}

#[test]
fn a_borrow_inside_an_argument_names_the_fix() {
    assert_advises(&[
        ("#[tool] fn f(a: Option<&str>) {}", "must own its value"),
        ("#[tool] fn f(a: Vec<Option<&'static str>>) {}", "must own its value"),
    ]);
}

#[test]
fn the_traits_name_the_fix() {
    assert_advises(&[
        ("struct S; #[tool] fn f() -> S { S }", "return `Json<YourType>`"),
        ("struct S; #[tool] async fn f() -> Result<S> { Ok(S) }", "return `Json<YourType>`"),
        ("#[prompt] fn f() -> u8 { 1 }", "`Vec<PromptMessage>`"),
        ("#[resource(\"a://b\")] fn f() -> u8 { 1 }", "`ResourceContents`"),
        ("struct S; #[tool] fn f(a: S) {}", "derive(serde::Deserialize)"),
    ]);
}

#[test]
fn adding_the_function_instead_of_its_entry_names_the_fix() {
    assert_advises(&[
        ("#[tool] fn f() {} fn g(s: Server) { s.tool(f); }", "`name::tool()`"),
        (
            "#[prompt] fn f() -> String { todo!() } fn g(s: Server) { s.prompt(f); }",
            "`name::prompt()`",
        ),
        ("async fn f() {} fn g(s: Server) { s.resource(f); }", "`name::resource()`"),
    ]);
}
