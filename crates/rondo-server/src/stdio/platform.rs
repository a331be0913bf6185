//! Takes standard input and output for the protocol alone.

use std::io::{self, Read};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

pub(super) struct Stdio {
    pub(super) reader: Box<dyn AsyncRead + Send + Unpin>,
    pub(super) writer: Box<dyn AsyncWrite + Send + Unpin>,
    #[cfg(unix)]
    _modes: [Option<unix::NonBlocking>; 2],
}

#[cfg(unix)]
pub(super) use unix::take;

/// The protocol keeps the process's own handles here, so a handler must not print.
#[cfg(not(unix))]
pub(super) fn take() -> io::Result<Stdio> {
    Ok(Stdio { reader: read_on_thread(io::stdin()), writer: Box::new(tokio::io::stdout()) })
}

/// Reads on a thread of our own: a read that waits on the runtime's pool would keep it from ending.
fn read_on_thread(mut input: impl Read + Send + 'static) -> Box<dyn AsyncRead + Send + Unpin> {
    const CHUNK: usize = 64 << 10;
    let ((reader, mut writer), runtime) =
        (tokio::io::duplex(CHUNK), tokio::runtime::Handle::current());
    std::thread::spawn(move || {
        let mut chunk = vec![0; CHUNK];
        loop {
            match input.read(&mut chunk) {
                Ok(read @ 1..) if runtime.block_on(writer.write_all(&chunk[..read])).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    });
    Box::new(reader)
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::File,
        io::{self, Write},
        os::{fd::AsFd, unix::fs::FileTypeExt},
    };

    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    use tokio::net::unix::pipe;

    use super::{Stdio, read_on_thread};

    pub(in super::super) fn take() -> io::Result<Stdio> {
        // These copies are closed on exec, so no child inherits them.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        io::stdout().flush().ok();

        let modes = [NonBlocking::set(&input)?, NonBlocking::set(&output)?];
        Ok(Stdio {
            reader: match modes[0] {
                Some(_) => Box::new(pipe::Receiver::from_file_unchecked(input)?),
                None => read_on_thread(input),
            },
            writer: match modes[1] {
                Some(_) => Box::new(pipe::Sender::from_file_unchecked(output)?),
                None => Box::new(tokio::fs::File::from_std(output)),
            },
            _modes: modes,
        })
    }

    /// Keeps a pipe or socket from blocking. Other processes share that mode, so it is put back.
    pub(super) struct NonBlocking(File, OFlags);

    impl NonBlocking {
        fn set(file: &File) -> io::Result<Option<Self>> {
            let kind = file.metadata()?.file_type();
            if !kind.is_fifo() && !kind.is_socket() {
                return Ok(None);
            }
            let before = fcntl_getfl(file)?;
            fcntl_setfl(file, before | OFlags::NONBLOCK)?;
            Ok(Some(Self(file.try_clone()?, before)))
        }
    }

    impl Drop for NonBlocking {
        fn drop(&mut self) {
            fcntl_setfl(&self.0, self.1).ok();
        }
    }
}
