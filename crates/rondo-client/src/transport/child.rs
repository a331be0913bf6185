//! A server in a child process.

use std::{collections::VecDeque, env, ffi::OsString, process::Stdio, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStderr,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Transport,
    group::Group,
    pipe::{self, LAST_READS, Pipe},
};
use crate::{
    Command, Error, Result,
    connection::{Connection, Context},
    target::Reader,
};

/// What a child inherits: enough to find programs and its user's files, and no secrets.
#[cfg(unix)]
const INHERITED: &str = "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER";
#[cfg(not(unix))]
const INHERITED: &str = "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT \
    PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE";

/// How much of the end of standard error is quoted when a child dies.
const TAIL: usize = 2048;
/// A longer line of standard error is handed on in pieces.
const LONGEST_LINE: u64 = 16 * 1024;

pub(super) fn start(context: &Arc<Context>, command: &Command) -> Result<Arc<Connection>> {
    let name = command.program.display().to_string();
    let mut group = Group::spawn(prepare(command)?)
        .map_err(|error| Error::Unreachable(format!("cannot start `{name}`: {error}")))?;
    let (stdin, stdout, stderr) = group.take_streams().expect("all three are piped");
    let connection = Connection::new(context, Transport::Pipe(Pipe::new(Box::pin(stdin))));
    let tail = Arc::new(Mutex::new(VecDeque::new()));
    let draining = tokio::spawn(drain(stderr, context.clone(), tail.clone()));
    let mut draining = AbortOnDropHandle::new(draining);
    let this = connection.clone();
    context.spawn(async move {
        let mut stdout: Reader = Box::pin(stdout);
        let exited = async { drop(group.wait().await) };
        let cause = pipe::run(&this, &mut stdout, exited).await;
        // A child that writes while it shuts down must neither block nor meet a broken pipe.
        let _discarding = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await
        }));
        let status = group.stop().await;
        timeout(LAST_READS, &mut draining).await.ok();
        let mut cause = status.map_or(cause, |status| format!("`{name}` ended with {status}"));
        let tail = String::from_utf8_lossy(tail.lock().make_contiguous()).trim().to_owned();
        if !tail.is_empty() {
            cause = format!("{cause}. Its standard error ends with:\n{tail}");
        }
        this.end(Error::Disconnected(cause));
    });
    Ok(connection)
}

fn prepare(command: &Command) -> Result<tokio::process::Command> {
    let inherited = INHERITED.split(' ').filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let variables: Vec<(OsString, OsString)> = inherited.chain(command.env.clone()).collect();
    let is_path =
        |name: &OsString| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
    let path = variables.iter().rfind(|(name, _)| is_path(name)).map(|(_, path)| path.clone());
    let dir = command.dir.as_deref().unwrap_or(".".as_ref());
    let dir = std::path::absolute(dir).ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
        Error::Unreachable(format!("the working directory {} does not exist", dir.display()))
    })?;
    // This also tries `PATHEXT` on Windows, where `npx` is `npx.cmd`. The standard library quotes
    // the arguments of such a script, and refuses those that it cannot quote safely.
    let program = which::which_in(&command.program, path.as_ref(), &dir).map_err(|_| {
        let name = command.program.display();
        Error::Unreachable(if std::path::Path::new(&command.program).components().count() > 1 {
            format!("cannot start `{name}`: there is no such executable file")
        } else {
            format!(
                "cannot start `{name}`: it is not in PATH ({})",
                path.unwrap_or_default().display()
            )
        })
    })?;
    let mut prepared = tokio::process::Command::new(program);
    prepared.args(&command.args).env_clear().envs(variables).current_dir(dir);
    prepared.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(prepared)
}

async fn drain(stderr: ChildStderr, context: Arc<Context>, tail: Arc<Mutex<VecDeque<u8>>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        match &context.settings.on_stderr {
            Some(callback) => callback(&text),
            None => tracing::debug!(%text, "the server's standard error"),
        }
        let mut tail = tail.lock();
        tail.extend(line.drain(..));
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }
}
