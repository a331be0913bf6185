//! Saved logins, and the browser that makes them.

use std::env;

use rondo_mcp::client::{
    Error, Target,
    oauth::{FileStore, OAuth},
};
use url::form_urlencoded;

use crate::output::note;

/// Gives a server at a URL its saved login, if it is given no credentials of its own.
pub(crate) fn apply(target: Target) -> Target {
    let endpoint = target.endpoint().filter(|endpoint| !endpoint.has_header("authorization"));
    let Some((endpoint, store)) = endpoint.zip(FileStore::of_user()) else { return target };
    // Standard input is the command's own, so nothing can be pasted here.
    let again = OAuth::user(async |url: String| {
        if open_browser(&url) {
            return Ok(None);
        }
        let mut query =
            form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes());
        let (_, scopes) = query.find(|(name, _)| name == "scope").unwrap_or_default();
        // The scopes are the server's text, and the user may copy them to a shell.
        let scopes =
            scopes.replace(|c: char| !c.is_ascii_alphanumeric() && !" :/._-".contains(c), "?");
        let flag = if scopes.is_empty() { scopes } else { format!(" --scope \"{scopes}\"") };
        Err(Error::Unauthorized(format!(
            "the server needs a new login: run `rondo login{flag}` for it"
        )))
    });
    endpoint.clone().oauth(again.store(store).renew_only()).into()
}

/// Opens a page and prints its URL, unless this machine has no screen.
pub(crate) fn open_browser(url: &str) -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_screen = match cfg!(any(windows, target_os = "macos")) {
        true => !is_set("SSH_CONNECTION"),
        false => ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().any(is_set),
    };
    if !has_screen && !is_set("BROWSER") {
        return false;
    }
    note(&format!("Log in at the page that opens in your browser:\n{url}"));
    let url = url.to_owned();
    // Some browsers do not return until they are closed.
    std::thread::spawn(move || {
        if let Err(error) = webbrowser::open(&url) {
            note(&format!("No browser opened ({error}), so open the address yourself."));
        }
    });
    true
}
