use std::{
    fs,
    sync::{Arc, Mutex},
};

use rondo_mcp::{
    Revision,
    client::{Answer, Client, QuestionKind},
    json,
    model::{Question, ToolResult},
    testing::{Round, WITH_FORMS},
};

use super::{Folder, Served, edit};

type Messages = Arc<Mutex<Vec<String>>>;

pub(super) fn yes() -> Answer {
    Answer::accept(json!({ "approve": true }))
}

/// `answer` gets the number of the question, from 0.
pub(super) async fn asking(
    folder: &Folder,
    revision: Revision,
    answer: impl Fn(usize) -> Answer + Send + Sync + 'static,
) -> (Served, Messages) {
    let messages = Messages::default();
    let (shown, base) = (messages.clone(), folder.at(""));
    let builder =
        Client::builder().revision(revision).on_question([QuestionKind::Form], move |asked| {
            let Question::Form(form) = asked.question else { panic!("not a form") };
            let mut shown = shown.lock().unwrap();
            shown.push(form.message.replace(&base, ""));
            std::future::ready(Ok(answer(shown.len() - 1)))
        });
    (folder.serve_to(builder, &["--write"]).await, messages)
}

#[tokio::test]
async fn the_user_sees_each_change_to_existing_content_and_only_those() {
    for revision in WITH_FORMS {
        let folder = Folder::with(&[]);
        folder.write("bytes", b"\xff\x00");
        let (served, messages) = asking(&folder, revision, |_| yes()).await;
        served.text("create_directory", json!({ "path": "new/deep" })).await;
        served.text("write_file", json!({ "path": "a", "content": "one\ntwo\n" })).await;
        let mut dry = edit("a", "one", "never");
        dry["dryRun"] = true.into();
        assert!(served.text("edit_file", dry).await.contains("-one\n+never\n"));
        served.text("edit_file", edit("a", "two", "2\u{1b}[2K\r\u{202e}")).await;
        served.text("write_file", json!({ "path": "bytes", "content": "text\n" })).await;
        served.text("move_file", json!({ "source": "a", "destination": "new/b" })).await;
        assert_eq!(
            *messages.lock().unwrap(),
            [
                "Change a?\n\n@@ -1,2 +1,2 @@\n one\n-two\n+2\\u{1b}[2K\\u{d}\\u{202e}",
                "Replace bytes, whose 2 bytes are not text?\n\n@@ -0,0 +1,1 @@\n+text",
                "Move the file a to new/b?",
            ]
        );
        assert_eq!(folder.read("new/b"), "one\n2\u{1b}[2K\r\u{202e}\n");
    }
}

#[tokio::test]
async fn without_a_yes_nothing_changes() {
    for revision in WITH_FORMS {
        let folder = Folder::with(&[("a", "old")]);
        let answers =
            [Answer::decline(), Answer::cancel(), Answer::accept(json!({ "approve": false }))];
        let (served, _) = asking(&folder, revision, move |n| answers[n].clone()).await;
        served.fails("edit_file", edit("a", "old", "new"), "did not approve").await;
        served.fails("write_file", json!({ "path": "a", "content": "" }), "did not approve").await;
        served
            .fails("move_file", json!({ "source": "a", "destination": "b" }), "did not approve")
            .await;
        assert_eq!(folder.read("a"), "old");
    }
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_is_told_of_the_flag() {
    for revision in Revision::ALL {
        let folder = Folder::with(&[("a", "old")]);
        let served = folder.serve_to(Client::builder().revision(revision), &["--write"]).await;
        served.fails("edit_file", edit("a", "old", "new"), "--write=always").await;
        served.text("write_file", json!({ "path": "b", "content": "new" })).await;
        assert_eq!([folder.read("a"), folder.read("b")], ["old", "new"]);
    }
}

#[tokio::test]
async fn a_file_that_changed_meanwhile_is_asked_about_again() {
    // The change is outside the diff, so the question's text alone would not show it.
    let text = |last: usize| format!("old\n{}{last}", "same\n".repeat(9));
    for revision in WITH_FORMS {
        let folder = Folder::with(&[("a", &text(0))]);
        let path = folder.at("a");
        let (served, messages) = asking(&folder, revision, move |n| {
            if n != 1 {
                fs::write(&path, text(n + 1)).unwrap();
            }
            yes()
        })
        .await;
        served.text("edit_file", edit("a", "old", "new")).await;
        assert_eq!(folder.read("a"), text(1).replace("old", "new"));
        let shown = messages.lock().unwrap().clone();
        assert_eq!(shown[1..], [format!("It has changed since you were asked. {}", shown[0])]);

        let restless = json!({ "path": "a", "content": "never" });
        served.fails("write_file", restless, "changed again after each approval").await;
        assert!(folder.read("a").starts_with("old"));
    }
}

#[tokio::test]
async fn a_resent_approval_edits_once() {
    let folder = Folder::with(&[("a", "x\n"), ("b", "")]);
    let (served, messages) = asking(&folder, Revision::LATEST, |_| Answer::decline()).await;
    let client = &served.client;
    let report = |result: ToolResult| (!result.is_error).then(|| result.text()).unwrap();

    // This edit would match again after it is made.
    let asked = Round::call("edit_file", edit("a", "x", "x+")).next(client).await;
    let approved = asked.answer("approve", yes());
    let (first, second) = tokio::join!(approved.send(client), approved.send(client));
    assert_eq!(folder.read("a"), "x+\n");
    // Nor does the approval come back to life with the content that it was for.
    folder.write("a", "x\n");
    let third = approved.send(client).await;
    assert_eq!(folder.read("a"), "x\n");
    let [first, second, third] = [first, second, third].map(|result| report(result.unwrap()));
    assert!(first.contains("-x\n+x+\n") && first == second && first == third);
    assert!(asked.answer("approve", Answer::decline()).send(client).await.is_err());

    let r#move = Round::call("move_file", json!({ "source": "b", "destination": "c" }));
    let approved = r#move.next(client).await.answer("approve", yes());
    for _ in 0..2 {
        assert_eq!(report(approved.send(client).await.unwrap()), "Successfully moved b to c");
    }
    assert!(messages.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_approval_that_was_never_asked_for_does_not_count() {
    let folder = Folder::with(&[("a", "old")]);
    let (served, messages) = asking(&folder, Revision::LATEST, |_| Answer::decline()).await;
    let eager = Round::call("edit_file", edit("a", "old", "new")).answer("approve", yes());
    assert!(eager.send(&served.client).await.unwrap().is_error);
    assert_eq!((folder.read("a"), messages.lock().unwrap().len()), ("old".into(), 1));
}

#[tokio::test]
async fn a_large_diff_is_shown_whole() {
    let folder = Folder::with(&[("a", "")]);
    let (served, messages) = asking(&folder, Revision::LATEST, |_| yes()).await;
    let write = |line: &str, count| json!({ "path": "a", "content": line.repeat(count) });
    served.text("write_file", write("a line of a long file\n", 20_000)).await;
    assert_eq!(messages.lock().unwrap()[0].matches("\n+a line").count(), 20_000);
}

#[tokio::test]
async fn line_ends_are_shown_only_where_a_write_could_change_them() {
    let folder = Folder::with(&[("windows", "a\r\nb\r\n"), ("mixed", "a\r\nb\n")]);
    let (served, messages) = asking(&folder, Revision::LATEST, |_| yes()).await;
    for path in ["windows", "mixed"] {
        served.text("write_file", json!({ "path": path, "content": "a\nc\n" })).await;
    }
    let shown = messages.lock().unwrap();
    assert!(shown[0].ends_with("@@\n a\n-b\n+c"), "{shown:?}");
    assert!(shown[1].ends_with("@@\n-a\\u{d}\n-b\n+a\n+c"), "{shown:?}");
}

#[tokio::test]
async fn nothing_invisible_is_approved_unseen() {
    let folder = Folder::with(&[("a", "a\n")]);
    let (served, messages) = asking(&folder, Revision::LATEST, |_| yes()).await;
    let unseen = "\u{ad}\u{34f}\u{61c}\u{200c}\u{200d}\u{2028}\u{3164}\u{fe0f}\u{fff9}\u{e0158}";
    served.text("write_file", json!({ "path": "a", "content": format!("a\té{unseen}\n") })).await;
    let shown = format!("+a\té{}", unseen.escape_unicode());
    assert!(messages.lock().unwrap()[0].ends_with(&shown), "{messages:?}");
}
