use std::sync::{Arc, Mutex};

use rondo_mcp::{
    Revision,
    client::{Answer, Builder, Client, QuestionKind},
    json,
};

use super::Folder;

/// Each time it is asked, the client gives the next of these lists.
fn with_roots(revision: Revision, answers: Vec<Vec<String>>) -> Builder {
    let answers = Arc::new(Mutex::new(answers.into_iter()));
    Client::builder().revision(revision).on_question([QuestionKind::Roots], move |_| {
        let roots = answers.lock().unwrap().next().expect("asked once too often");
        let roots: Vec<_> = roots.iter().map(|uri| json!({ "uri": uri })).collect();
        async move { Ok(Answer::Raw(json!({ "roots": roots }))) }
    })
}

#[tokio::test]
async fn roots_narrow_the_folders_and_never_widen_them() {
    let folder = Folder::with(&[("a b/one", "1"), ("c/two", "2"), ("../x/three", "3")]);
    folder.link("a b/across", "../c/two");
    let answers = vec![
        vec![folder.uri("a%20b"), folder.uri("../x")],
        vec![format!("file://{}", folder.path.parent().unwrap().display())],
        vec![folder.uri("../x")],
        vec![],
    ];
    let served = folder.serve_to(with_roots(Revision::V2025_11_25, answers), &[]).await;
    let change = async || served.client.notify("notifications/roots/list_changed", json!({})).await;

    assert_eq!(served.resource_names().await, ["a b/one"]);
    assert_eq!(served.text("read_text_file", json!({ "path": "one" })).await, "1");
    for path in ["a b/across", "c/two", "../x/three"] {
        served.fails("read_text_file", json!({ "path": folder.at(path) }), "served").await;
        assert!(served.client.read(&folder.uri(path)).await.is_err());
    }
    change().await.unwrap();
    assert_eq!(served.resource_names().await, ["a b/across", "a b/one", "c/two"]);
    served.fails("read_text_file", json!({ "path": "../x/three" }), "outside").await;
    change().await.unwrap();
    served.fails("list_directory", json!({ "path": "." }), "--no-roots").await;
    change().await.unwrap();
    assert_eq!(served.resource_names().await.len(), 3);
}

#[tokio::test]
async fn roots_are_not_asked_for_in_the_newest_revision_or_if_turned_off() {
    let folder = Folder::with(&[("a/one", ""), ("two", "")]);
    for (revision, flags) in [(Revision::LATEST, &[][..]), (Revision::V2025_11_25, &["--no-roots"])]
    {
        let served =
            folder.serve_to(with_roots(revision, vec![vec![folder.uri("a")]]), flags).await;
        assert_eq!(served.resource_names().await, ["a/one", "two"]);
    }
}
