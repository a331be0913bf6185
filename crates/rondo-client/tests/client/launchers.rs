//! Commands that are scripts, as `npx` is. On Windows that is `npx.cmd`, which `cmd.exe` runs.

use std::{assert_matches, fs};

use rondo_client::{Client, Command, Error};
use rondo_test_support::python;

/// The command `launch`, found in `folder` alone, which writes its arguments to `seen` there.
fn launcher(folder: &std::path::Path) -> Command {
    let note = "import json, sys; json.dump(sys.argv[1:], open('seen', 'w'))";
    fs::write(folder.join("note.py"), note).unwrap();
    let (name, script) = match cfg!(windows) {
        true => ("launch.cmd", "@\"%PYTHON%\" note.py %*\r\n"),
        false => ("launch", "#!/bin/sh\nexec \"$PYTHON\" note.py \"$@\"\n"),
    };
    // Another process writes it: a file that a fork of this one holds open cannot be run.
    let write = "import os, sys; open(sys.argv[1], 'w', newline='').write(sys.argv[2]); \
        os.chmod(sys.argv[1], 0o700)";
    let status = python().args(["-c", write]).arg(folder.join(name)).arg(script).status();
    assert!(status.unwrap().success());
    Command::new("launch")
        .env("PATH", folder)
        .env("PYTHON", python().get_program())
        .current_dir(folder)
}

#[tokio::test]
async fn a_script_is_found_by_its_bare_name_and_its_arguments_stay_text() {
    let folder = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
    let arguments = ["a b", "", "%PATH% $PATH", "\"&echo>injected&\"", "a^|b;`c`", "ends\\"];
    let error = Client::connect(launcher(folder.path()).args(arguments)).await.unwrap_err();
    assert_matches!(error, Error::Disconnected(_));
    let seen = fs::read(folder.path().join("seen")).unwrap();
    assert_eq!(serde_json::from_slice::<Vec<String>>(&seen).unwrap(), arguments);
    assert!(!folder.path().join("injected").exists());
}

#[cfg(windows)]
#[tokio::test]
async fn an_argument_that_cannot_be_quoted_for_a_script_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let error = Client::connect(launcher(folder.path()).arg("a\nb")).await.unwrap_err();
    assert_matches!(error, Error::Unreachable(_));
    assert!(!folder.path().join("seen").exists());
}
