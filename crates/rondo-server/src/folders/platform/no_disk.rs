//! Only Linux has calls that fail rather than wait, so elsewhere there is never a `Disk`.

use std::{fs::File, io, path::Path};

use cap_std::fs::Dir;

use super::handle::{Purpose, Stamp};

#[derive(Clone, Copy)]
pub(super) enum Disk {}

impl Disk {
    pub(super) fn under(_: &Dir) -> Option<Self> {
        None
    }

    pub(super) fn open(self, _: &Dir, _: &str, _: Purpose, _: bool) -> io::Result<File> {
        match self {}
    }

    pub(super) fn open_cached_path(self, _: &Path) -> io::Result<File> {
        match self {}
    }

    pub(super) fn read_cached(self, _: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
        match self {}
    }

    pub(super) fn stamp(self, _: &Dir) -> Option<Stamp> {
        match self {}
    }

    pub(super) fn is_literal(self, _: &Dir) -> bool {
        match self {}
    }
}
