//! The client's side of the Skills extension, against servers that list whatever they like.

use std::{
    assert_matches,
    sync::{Arc, Mutex},
};

use rondo_mcp::{
    Context, JsonObject, NoArgs, Resource, RpcError, Server, Value,
    client::{Client, Error, in_process},
    json,
    wire::skills::{EXTENSION, SkillFile},
};

const TEXT: &str = "---\nname: a\ndescription: A\n---\n";

fn entry(root: &str) -> Value {
    let uri = format!("{root}/SKILL.md");
    let files = [SkillFile::new(&uri, TEXT.as_bytes())];
    json!({ "uri": uri, "frontmatter": { "name": "a", "description": "A" }, "resources": files })
}

/// Every file holds `TEXT`, and every skill can be got. Also gives the methods that were called.
async fn connect(settings: Option<Value>, listed: Vec<Value>) -> (Client, impl Fn() -> String) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let noted = calls.clone();
    let server = Server::new("shelf", "1")
        .resource(Resource::new("docs://{+path}", "all", async |_, NoArgs {}| Ok(TEXT)))
        .method("skills/list", move |_, _: Value| {
            std::future::ready(Ok(json!({ "skills": listed })))
        })
        .method("skills/get", async |_, params: Value| {
            let root = params["uri"].as_str().unwrap().rsplit_once('/').unwrap().0;
            Ok(json!({ "skill": entry(root), "ttlMs": 600_000, "cacheScope": "public" }))
        })
        .method("resources/directory/read", async |_, _: Value| {
            Ok(json!({ "resources": [{ "uri": "docs://x/a/new", "name": "new" }] }))
        })
        .middleware(move |cx: Context, next| {
            noted.lock().unwrap().push(cx.params().method().to_owned());
            next.run()
        });
    let server = settings.into_iter().fold(server, |server, settings| {
        server.extension(EXTENSION, JsonObject::clone(settings.as_object().unwrap()))
    });
    let client = Client::connect(in_process(server)).await.unwrap();
    calls.lock().unwrap().clear();
    (client, move || std::mem::take(&mut *calls.lock().unwrap()).join(" "))
}

#[tokio::test]
async fn what_a_server_has_not_declared_is_not_sent() {
    let unknown = |error| matches!(error, Error::Rpc(it) if it.code == RpcError::METHOD_NOT_FOUND);
    for settings in [None, Some(json!({})), Some(json!({ "directoryRead": false }))] {
        let (client, calls) = connect(settings.clone(), vec![]).await;
        assert!(unknown(client.read_directory("docs://x/a").await.unwrap_err()));
        if settings.is_none() {
            assert!(unknown(client.skills().await.unwrap_err()));
            assert!(unknown(client.skill("docs://x/a/SKILL.md").await.unwrap_err()));
        }
        assert_eq!(calls(), "");
    }
}

#[tokio::test]
async fn a_list_keeps_skills_of_one_name_and_skips_only_what_is_invalid_or_too_large() {
    let sized = |root: &str, files: usize, bytes: usize| {
        let mut skill = entry(root);
        let all = skill["resources"].as_array_mut().unwrap();
        all.extend((1..files).map(|n| json!(SkillFile::new(format!("{root}/{n}"), b""))));
        all[0]["size"] = bytes.into();
        skill
    };
    let without = |pointer: &str, key: &str| {
        let mut skill = entry("docs://lacking/a");
        skill.pointer_mut(pointer).unwrap().as_object_mut().unwrap().remove(key).unwrap();
        skill
    };
    let mut odd = entry("docs://odd/a");
    odd["resources"] = "static".into();
    let listed = vec![
        entry("docs://x/a"),
        sized("docs://full/a", 512, 16 << 20),
        sized("docs://many/a", 513, 0),
        sized("docs://large/a", 1, (16 << 20) + 1),
        without("", "resources"),
        without("/resources/0", "size"),
        without("/frontmatter", "description"),
        odd,
    ];
    let (client, calls) = connect(Some(json!({})), listed).await;
    let skills = client.skills().await.unwrap();
    let roots: Vec<_> = skills.iter().map(|skill| skill.root()).collect();
    assert_eq!((roots, skills.skipped.len()), (vec!["docs://x/a", "docs://full/a"], 6));
    assert!(skills.skipped[..2].iter().all(|why| why.contains("over the limit")));
    assert_eq!(calls(), "skills/list");
}

#[tokio::test]
async fn a_skill_is_loaded_by_its_uri_alone_and_only_its_listed_files_are_fetched() {
    let (client, calls) = connect(Some(json!({ "directoryRead": true })), vec![]).await;
    assert!(client.skills().await.unwrap().is_empty());
    let skill = client.skill("docs://x/a/SKILL.md").await.unwrap();
    assert_eq!(calls(), "skills/list skills/get");
    assert_eq!(client.load_skill(&skill).await.unwrap(), TEXT);
    let seen = client.read_directory(skill.root()).await.unwrap();
    assert_eq!(calls(), "resources/read resources/directory/read");
    for file in [&*seen[0].uri, "new", "../b/SKILL.md", "docs://y/a/SKILL.md"] {
        let read = client.read_skill_file(&skill, file).await;
        assert_matches!(read, Err(Error::Unverified(_)), "{file}: {read:?}");
    }
    // Getting it again is how a changed skill is recovered, so no cache may answer.
    client.skill(skill.uri()).await.unwrap();
    assert_eq!(calls(), "skills/get");
}

#[tokio::test]
async fn instructions_that_differ_from_their_entry_are_not_loaded() {
    let changed = |pointer: &str, value: Value| {
        let mut skill = entry("docs://x/a");
        *skill.pointer_mut(pointer).unwrap() = value;
        skill
    };
    let mut dynamic = changed("/resources", "dynamic".into());
    dynamic["frontmatter"]["allowed-tools"] = "Bash".into();
    for (listed, cause) in [
        (changed("/resources/0/size", 1.into()), "is listed with 1"),
        (changed("/resources/0/digest", SkillFile::new("", b"").digest.into()), "digest"),
        (changed("/frontmatter/description", "B".into()), "front matter"),
        (dynamic, "front matter"),
    ] {
        let (client, _) = connect(Some(json!({})), vec![listed]).await;
        let loaded = client.load_skill(&client.skills().await.unwrap()[0]).await;
        assert_matches!(&loaded, Err(Error::Unverified(why)) if why.contains(cause),
            "{loaded:?}");
    }
}
