//! What differs between systems.

#[cfg_attr(not(target_os = "linux"), path = "no_disk.rs")]
mod disk;
mod handle;
pub(super) mod writing;

pub(super) use handle::{Handle, OpenFile, Stamp, open_nofollow, would_wait};

/// How many directories to watch. Watches are scarce, and other programs need some.
pub(super) fn most_watches() -> usize {
    let all = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    (all.trim().parse().unwrap_or(0) / 8).clamp(4096, 16_384)
}
