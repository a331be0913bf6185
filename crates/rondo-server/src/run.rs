//! Running a server as the whole of a process.

use std::{io, sync::Arc, time::Duration};

use crate::{Result, Server, engine::Engine, signals::Signals, stdio, sync::Signal};

/// How long past its grace a shutdown may take before the process is ended.
const MARGIN: Duration = Duration::from_secs(3);

impl Server {
    /// Runs the server as `main` would: on standard input and output or, if the command line has
    /// `--http ADDR`, on HTTP. See [`run_on`](Self::run_on).
    pub async fn run(self) -> Result<()> {
        let mut arguments =
            std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
        let mut address = None;
        while let Some(argument) = arguments.next() {
            if argument == "--http" {
                address = Some(arguments.next().ok_or("--http needs a port or an address")?);
            } else if let Some(value) = argument.strip_prefix("--http=") {
                address = Some(value.to_owned());
            }
        }
        self.run_on(address.as_deref()).await
    }

    /// Runs the server on standard input and output or, given an address, on HTTP at `/mcp`.
    /// A port alone means loopback.
    ///
    /// SIGINT and SIGTERM shut it down gracefully. If a handler is stuck past the grace, or a second
    /// signal comes, this ends the process.
    pub async fn run_on(self, http: Option<&str>) -> Result<()> {
        let engine = Engine::start(self)?;
        let returned = watch(engine.clone())?;
        let served = match http {
            None => stdio::serve_stdio(engine.clone()).await.map_err(Into::into),
            #[cfg(feature = "http")]
            Some(address) => crate::http::run(engine.clone(), address).await,
            #[cfg(not(feature = "http"))]
            Some(_) => Err("serving HTTP needs the `http` feature of rondo-mcp".into()),
        };
        returned.raise();
        served
    }
}

/// Watches for signals on a thread of its own, which no handler can hold up.
fn watch(engine: Arc<Engine>) -> io::Result<Arc<Signal>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = {
        let _entered = runtime.enter();
        Signals::new()
    };
    let returned = Arc::new(Signal::default());
    let has_returned = returned.clone();
    let watch = async move {
        let mut signal = async || match &mut signals {
            Ok(signals) => signals.next().await,
            Err(_) => std::future::pending().await,
        };
        let signalled = tokio::select! {
            () = signal() => true,
            () = engine.closing.raised() => false,
            () = has_returned.raised() => false,
        };
        if signalled {
            engine.server.shutdown.begin();
        }
        // Hosts close the input and then send SIGTERM, which must not cut a running step off.
        let second_signal = async {
            if !signalled {
                signal().await;
            }
            signal().await;
        };
        let finished = async {
            has_returned.raised().await;
            engine.threads.below(1).await;
        };
        tokio::select! {
            () = second_signal => std::process::exit(1),
            finished = tokio::time::timeout(engine.limits().shutdown_grace + MARGIN, finished) => {
                if finished.is_err() {
                    tracing::warn!("a handler is still running, so the process is ended");
                    std::process::exit(0);
                }
            }
        }
        // The signals are ours for good, so they must still end whatever `main` does next.
        drop(engine);
        signal().await;
        std::process::exit(1);
    };
    std::thread::Builder::new()
        .name("rondo-signals".into())
        .spawn(move || runtime.block_on(watch))?;
    Ok(returned)
}
