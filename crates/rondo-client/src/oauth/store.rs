//! Where logins are kept.

use std::{
    any::Any,
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind, Write},
    path::PathBuf,
};

/// Keeps one text for each server. The texts hold secrets. The methods may block.
pub trait CredentialStore: Send + Sync + 'static {
    /// The text for the server with this URL.
    fn load(&self, server: &str) -> io::Result<Option<String>>;

    /// Replaces the text, all at once, or removes it.
    fn save(&self, server: &str, text: Option<&str>) -> io::Result<()>;

    /// Takes the server's lock, unless anyone who shares the store has it. It is held until the
    /// value is dropped, and is what has a rotating refresh token used only once.
    fn try_lock(&self, server: &str) -> io::Result<Option<Box<dyn Any + Send + Sync>>>;
}

/// What a server's file holds while its login is in the keychain.
const IN_KEYCHAIN: &str = r#"{"version":1,"keychain":true}"#;

/// A folder that only the user can read, with a file for each server.
#[derive(Clone, Debug)]
pub struct FileStore {
    folder: PathBuf,
    prefers_keychain: bool,
}

impl FileStore {
    /// The store in this folder, which is made when it is needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), prefers_keychain: false }
    }

    /// The user's own store, which `rondo login` fills. With the feature `keychain`, logins go to
    /// the system's keychain where there is one. `RONDO_CREDENTIALS` names a folder to use instead.
    pub fn of_user() -> Option<Self> {
        let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        if let Some(chosen) = folder("RONDO_CREDENTIALS") {
            return Some(Self::new(chosen));
        }
        let data = folder(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_DATA_HOME" });
        let data = data.or_else(|| Some(env::home_dir()?.join(".local/share")))?;
        Some(Self { folder: data.join("rondo/credentials"), prefers_keychain: true })
    }

    fn path(&self, server: &str, extension: &str) -> PathBuf {
        self.folder.join(name(server)).with_extension(extension)
    }

    fn create(&self, server: &str, extension: &str) -> io::Result<File> {
        let (mut folder, mut file) = (DirBuilder::new(), File::options());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
            folder.mode(0o700);
            file.mode(0o600);
        }
        folder.recursive(true).create(&self.folder)?;
        file.write(true).create(true).truncate(true).open(self.path(server, extension))
    }

    fn read(&self, server: &str) -> io::Result<Option<String>> {
        unless_missing(fs::read_to_string(self.path(server, "json")))
    }
}

impl CredentialStore for FileStore {
    fn load(&self, server: &str) -> io::Result<Option<String>> {
        match self.read(server)? {
            Some(text) if text == IN_KEYCHAIN => keychain::load(&name(server)),
            text => Ok(text),
        }
    }

    fn save(&self, server: &str, text: Option<&str>) -> io::Result<()> {
        let (name, before) = (name(server), self.read(server).unwrap_or_default());
        let is_kept = |text| self.prefers_keychain && keychain::save(&name, text);
        let text = text.map(|text| if is_kept(text) { IN_KEYCHAIN } else { text });
        let was_in_keychain = before.as_deref() == Some(IN_KEYCHAIN);
        let Some(text) = text else {
            if was_in_keychain {
                keychain::remove(&name)?;
            }
            return unless_missing(fs::remove_file(self.path(server, "json"))).map(drop);
        };
        let mut file = self.create(server, "new")?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(self.path(server, "new"), self.path(server, "json"))?;
        if was_in_keychain && text != IN_KEYCHAIN {
            // A login that has moved to a file is saved either way.
            keychain::remove(&name).ok();
        }
        Ok(())
    }

    fn try_lock(&self, server: &str) -> io::Result<Option<Box<dyn Any + Send + Sync>>> {
        let file = self.create(server, "lock")?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A URL may hold a secret, and is no file name.
fn name(server: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, server.as_bytes());
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(feature = "keychain")]
mod keychain {
    use std::io;

    use keyring::{Entry, Error};

    const SERVICE: &str = "rondo";

    pub(super) fn load(name: &str) -> io::Result<Option<String>> {
        match Entry::new(SERVICE, name).and_then(|entry| entry.get_secret()) {
            Ok(secret) => Ok(Some(String::from_utf8_lossy_owned(secret))),
            Err(Error::NoEntry) => Ok(None),
            Err(error) => Err(unavailable(&error)),
        }
    }

    pub(super) fn save(name: &str, text: &str) -> bool {
        Entry::new(SERVICE, name).and_then(|entry| entry.set_secret(text.as_bytes())).is_ok()
    }

    pub(super) fn remove(name: &str) -> io::Result<()> {
        match Entry::new(SERVICE, name).and_then(|entry| entry.delete_credential()) {
            Ok(()) | Err(Error::NoEntry) => Ok(()),
            Err(error) => Err(unavailable(&error)),
        }
    }

    fn unavailable(error: &Error) -> io::Error {
        io::Error::other(format!("it is in the keychain, which cannot be opened: {error}"))
    }
}

#[cfg(not(feature = "keychain"))]
mod keychain {
    use std::io;

    pub(super) fn load(_: &str) -> io::Result<Option<String>> {
        Err(io::Error::other("it is in the keychain, which needs the feature `keychain`"))
    }

    pub(super) fn save(_: &str, _: &str) -> bool {
        false
    }

    pub(super) fn remove(name: &str) -> io::Result<()> {
        load(name).map(drop)
    }
}
