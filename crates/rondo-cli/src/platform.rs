//! What the command asks of one system only.

/// Gives freed memory back to the system from now on. glibc keeps it otherwise, so a process that
/// runs for weeks would stay as large as its busiest moment.
pub(crate) fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tokio::spawn(async {
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            // SAFETY: it takes no pointer, and holds the allocator's own locks while it works.
            #[allow(unsafe_code)]
            unsafe {
                libc::malloc_trim(0);
            }
        }
    });
}
