//! No `file:` URI leads out of the folder that is served, which here is this package's `src/bin`.
#![no_main]

use std::{path::Path, sync::LazyLock};

use rondo_server::folders::{Folders, path_of_uri};

static FOLDERS: LazyLock<Folders> =
    LazyLock::new(|| Folders::open([concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin")]).unwrap());

libfuzzer_sys::fuzz_target!(|input: &str| {
    let top = &FOLDERS.paths()[0];
    for uri in [input, &format!("file://{}{input}", top.display())] {
        let Some(path) = path_of_uri(uri) else { continue };
        assert!(path.has_root());
        if let Ok(entry) = FOLDERS.find(path) {
            let real = Path::new(entry.path()).canonicalize().unwrap();
            assert!(real.starts_with(top));
            assert_eq!(path_of_uri(&entry.uri()), Some(real));
        }
    }
});
