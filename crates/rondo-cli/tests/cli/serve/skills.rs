use std::{assert_matches, fs};

use rondo_mcp::{
    Revision, RpcError, Value,
    client::{Client, Error},
    json,
};

use super::{Folder, utf16};
use crate::support::{Server, rondo, run};

pub(super) fn instructions(name: &str) -> String {
    format!(
        "---\nname: {name}\ndescription: >\n  About\n  {name}\nmetadata: {{ version: 1.0 }}\n---\nDo it.\n"
    )
}

fn with_skills() -> Folder {
    let folder = Folder::with(&[
        ("skills/acme/refunds/SKILL.md", &instructions("refunds")),
        ("skills/acme/refunds/forms/é 1.md", "\u{feff}form\r\n"),
        (
            "skills/acme/refunds/inner/SKILL.md",
            &format!("\u{feff}{}", instructions("inner").replace('\n', "\r\n")),
        ),
        ("skills/acme/refunds/.env", "secret"),
        ("skills/acme/stray.txt", "in no skill"),
        ("secret.txt", "secret"),
    ]);
    folder.write("skills/acme/refunds/logo.png", b"\x89PNG\0");
    folder.write("skills/wide/SKILL.md", utf16(&instructions("wide"), u16::to_le_bytes));
    folder.link("skills/acme/refunds/out", "../../../secret.txt");
    folder
}

#[tokio::test]
async fn skills_are_listed_and_each_file_verifies_in_both_eras() {
    let folder = with_skills();
    for revision in [Revision::LATEST, Revision::V2025_11_25] {
        let served =
            folder.serve_to(Client::builder().revision(revision), &["--skills", "skills"]).await;
        let client = &served.client;
        let skills = client.skills().await.unwrap();
        let uris: Vec<_> = skills.iter().map(|skill| skill.root()).collect();
        assert_eq!(uris, ["skill://acme/refunds", "skill://acme/refunds/inner", "skill://wide"]);
        for skill in skills.iter() {
            assert_eq!(client.skill(skill.uri()).await.unwrap(), *skill);
            assert_eq!(skill.description(), format!("About {}\n", skill.name()));
            assert_eq!(skill.front_matter()["metadata"], json!({ "version": 1.0 }));
            assert!(client.load_skill(skill).await.unwrap().contains("Do it."));
            for file in skill.files().unwrap() {
                client.read_skill_file(skill, &file.uri).await.unwrap();
            }
        }
        assert_eq!(skills[0].files().unwrap().len(), 4);
        let form = client.read_skill_file(&skills[0], "forms/é 1.md").await.unwrap();
        assert_eq!(form.text.unwrap(), "\u{feff}form\r\n");
        served.fails("read_text_file", json!({ "path": folder.at("secret.txt") }), "outside").await;
    }
}

#[tokio::test]
async fn directories_are_read_and_nothing_but_skills_is_reached() {
    let folder = with_skills();
    let client = folder.serve(&["--skills", "skills"]).await.client;
    let names = async |uri| {
        let children = client.read_directory(uri).await.unwrap().into_iter();
        children
            .map(|child| format!("{} {}", child.name, child.mime_type.unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(names("skill://acme").await, ["refunds inode/directory"]);
    assert_eq!(
        names("skill://acme/refunds").await,
        [
            "refunds text/markdown",
            "forms inode/directory",
            "inner inode/directory",
            "logo.png image/png"
        ]
    );
    let invalid =
        |error| matches!(error, Some(Error::Rpc(error)) if error.code == RpcError::INVALID_PARAMS);
    for path in [
        "stray.txt",
        "refunds/.env",
        "refunds/out",
        "refunds/../stray.txt",
        "../../secret.txt",
        "no/SKILL.md",
    ] {
        let uri = format!("skill://acme/{path}");
        assert!(invalid(client.read(&uri).await.err()), "{uri}");
        assert!(invalid(client.skill(&uri).await.err()), "{uri}");
        assert!(invalid(client.read_directory(&uri).await.err()), "{uri}");
    }
}

#[tokio::test]
async fn a_file_that_changed_or_is_not_listed_is_refused_until_the_skill_is_got_again() {
    let folder = Folder::with(&[("one/SKILL.md", &instructions("one")), ("one/a", "old")]);
    let client = folder.serve(&["--skills", "one"]).await.client;
    let held = client.skill("skill://one/SKILL.md").await.unwrap();
    for (file, text, cause) in
        [("a", "new", "digest"), ("a", "longer", "6 bytes"), ("b", "", "not a file of")]
    {
        folder.write(&format!("one/{file}"), text);
        let read = client.read_skill_file(&held, file).await;
        assert_matches!(&read, Err(Error::Unverified(why)) if why.contains(cause));
        let fresh = client.skill(held.uri()).await.unwrap();
        assert_eq!(client.read_skill_file(&fresh, file).await.unwrap().text.unwrap(), text);
    }
}

#[test]
fn the_command_line_lists_skills_through_every_page() {
    let folder = Folder::with(&[]);
    let names: Vec<_> = (0..120).map(|n| format!("s{n:03}")).collect();
    names.iter().for_each(|name| folder.write(&format!("{name}/SKILL.md"), instructions(name)));
    let server = Server::stdio(rondo(&["serve", "--skills"]).arg(&folder.path));
    let row = |name| format!("skill://{name}/SKILL.md\t{name}\t1\tAbout {name}\n");
    assert_eq!(server.run(&["list", "skills"]).ok(), names.iter().map(row).collect::<String>());
    assert_eq!(server.run(&["list", "skills", "--json"]).json()[0]["frontmatter"]["name"], "s000");
    let without = Server::stdio(rondo(&["serve"]).arg(&folder.path));
    assert_eq!(without.run(&["list", "skills", "--json"]).json(), json!([]));
}

#[test]
fn a_bad_skill_stops_the_start_and_is_named() {
    for (file, text, cause) in [
        (
            "a/SKILL.md",
            &*instructions("b"),
            "a/SKILL.md: its name is \"b\", but its directory's is \"a\"",
        ),
        ("a/SKILL.md", "---\nname: a\n---\n", "no `description`"),
        (
            "a/SKILL.md",
            "---\nname: a\ndescription: Use: always\n---\n",
            "not valid YAML, at line 3",
        ),
        (
            "a/SKILL.md",
            &*format!("---\nname: a\ndescription: {}\n---\n", "é".repeat(1025)),
            "its `description` is over the limit of 1024 characters",
        ),
        ("a/SKILL.md", "# A\n", "the first line must be `---`"),
        ("a/README.md", "", "there is no SKILL.md"),
    ] {
        let folder = Folder::with(&[(file, text)]);
        run(rondo(&["serve", "--skills"]).arg(&folder.path)).fails(2, cause);
    }
}

#[tokio::test]
async fn the_declaration_and_the_results_have_what_the_extension_requires() {
    let folder = with_skills();
    let client = folder.serve(&["--skills", "skills"]).await.client;
    let declared = json!(client.server().capabilities);
    assert!(declared["resources"].is_object());
    assert_eq!(declared["extensions"]["io.modelcontextprotocol/skills"]["directoryRead"], true);
    let ask = async |method, params| -> Value {
        let result: Value = client.request(method, params).await.unwrap().decode().unwrap();
        assert_eq!(result["resultType"], "complete");
        result
    };
    let listed = ask("skills/list", json!({})).await;
    let got = ask("skills/get", json!({ "uri": "skill://acme/refunds/SKILL.md" })).await;
    for result in [&listed, &got] {
        assert!(result["ttlMs"].is_u64() && result["cacheScope"].is_string(), "{result}");
    }
    let files = got["skill"]["resources"].as_array().unwrap().iter();
    let files: Vec<_> = files.map(|file| file["uri"].as_str().unwrap()).collect();
    let all = ["SKILL.md", "forms/%C3%A9%201.md", "inner/SKILL.md", "logo.png"];
    assert_eq!(files, all.map(|file| format!("skill://acme/refunds/{file}")));

    fs::create_dir(folder.at("skills/wide/empty")).unwrap();
    let empty = ask("resources/directory/read", json!({ "uri": "skill://wide/empty" })).await;
    assert_eq!(empty["resources"], json!([]));
    (0..1001).for_each(|n| folder.write(&format!("skills/wide/empty/{n}"), ""));
    assert_eq!(client.read_directory("skill://wide/empty").await.unwrap().len(), 1001);

    for (method, uri) in [
        ("skills/get", "skill://acme/refunds"),
        ("skills/get", "skill://acme/refunds/logo.png"),
        ("resources/directory/read", "skill://acme/refunds/SKILL.md"),
        ("resources/read", "skill://acme/refunds/missing"),
    ] {
        let error = client.request(method, json!({ "uri": uri })).await.unwrap_err();
        assert_matches!(error, Error::Rpc(it) if it.code == RpcError::INVALID_PARAMS, "{uri}");
    }
}

#[tokio::test]
async fn a_fault_of_the_server_is_an_internal_error() {
    let folder = Folder::with(&[("a/SKILL.md", &instructions("a"))]);
    let client = folder.serve(&["--skills", "."]).await.client;
    folder.write("a/inner/.gitignore", "#".repeat(5 << 20));
    let error = client.request("skills/get", json!({ "uri": "skill://a/SKILL.md" })).await;
    assert_matches!(error, Err(Error::Rpc(it)) if it.code == RpcError::INTERNAL_ERROR);
    folder.write("a/.gitignore", "#".repeat(5 << 20));
    let error = client.skills().await.unwrap_err();
    assert_matches!(&error, Error::Rpc(it) if it.code == RpcError::INTERNAL_ERROR);
}
