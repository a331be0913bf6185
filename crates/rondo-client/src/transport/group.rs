//! A child with all the processes that it starts, ended as one. `npx` and `uvx` are launchers: the
//! server itself is their grandchild.

use std::{io, process::ExitStatus, time::Duration};

use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};

/// How long a child may take to exit once its input is closed.
const AFTER_EOF: Duration = Duration::from_secs(1);

pub(super) use platform::Group;

#[cfg(unix)]
mod platform {
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process_group};
    use tokio::process::Child;

    use super::*;

    /// How long it may take after `SIGTERM`.
    const AFTER_TERM: Duration = Duration::from_secs(2);

    /// Joins the group and waits on a pipe that only the client holds. However the client ends,
    /// even by `SIGKILL`, the pipe closes and this ends the group in the same steps.
    const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; \
        sleep 1; kill -s TERM 0; sleep 2; kill -s KILL 0";

    pub(in crate::transport) struct Group {
        child: Child,
        /// `None` once the group has been killed, when its id may be reused.
        id: Option<Pid>,
        watchdog: Option<Child>,
    }

    impl Group {
        pub(in crate::transport) fn spawn(mut command: Command) -> io::Result<Self> {
            let child = command.process_group(0).spawn()?;
            let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            let watchdog = id.and_then(|id| {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", WATCHDOG]).env_clear().process_group(id.as_raw_pid());
                shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
                shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
                shell.spawn().ok()
            });
            Ok(Self { child, id, watchdog })
        }

        pub(in crate::transport) fn take_streams(
            &mut self,
        ) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            let child = &mut self.child;
            Some((child.stdin.take()?, child.stdout.take()?, child.stderr.take()?))
        }

        pub(in crate::transport) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.child.wait().await
        }

        /// Ends the group after its input was closed. Gives the status if the child left by itself.
        pub(in crate::transport) async fn stop(&mut self) -> Option<ExitStatus> {
            let status = timeout(AFTER_EOF, self.wait()).await.ok().and_then(Result::ok);
            if status.is_none() {
                self.signal(Signal::TERM);
                timeout(AFTER_TERM, self.wait()).await.ok();
            }
            self.signal(Signal::KILL);
            self.id = None;
            for process in [Some(&mut self.child), self.watchdog.as_mut()].into_iter().flatten() {
                process.kill().await.ok();
            }
            status
        }

        fn signal(&self, signal: Signal) {
            if let Some(id) = self.id {
                kill_process_group(id, signal).ok();
            }
        }
    }

    impl Drop for Group {
        fn drop(&mut self) {
            if self.watchdog.is_none() {
                self.signal(Signal::KILL);
            }
        }
    }
}

#[cfg(windows)]
mod platform {
    use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

    use super::*;

    /// A Job Object, which the system ends when the client's handle to it closes.
    pub(in crate::transport) struct Group(Box<dyn ChildWrapper>);

    impl Group {
        pub(in crate::transport) fn spawn(command: Command) -> io::Result<Self> {
            CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self)
        }

        pub(in crate::transport) fn take_streams(
            &mut self,
        ) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
            Some((self.0.stdin().take()?, self.0.stdout().take()?, self.0.stderr().take()?))
        }

        pub(in crate::transport) async fn wait(&mut self) -> io::Result<ExitStatus> {
            self.0.inner_mut().wait().await
        }

        pub(in crate::transport) async fn stop(&mut self) -> Option<ExitStatus> {
            let status = timeout(AFTER_EOF, self.wait()).await.ok().and_then(Result::ok);
            self.0.start_kill().ok();
            self.wait().await.ok();
            status
        }
    }
}
