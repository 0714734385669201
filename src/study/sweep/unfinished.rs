//! Writing a sweep's files, and removing the unfinished ones that a killed sweep has left.
//!
//! A writer holds a lock on its unfinished file, and the system releases that when the writer dies.
//! So a file that can be locked has been abandoned. Some cluster file systems keep locks within one
//! machine, where a live file can look abandoned. Its writer then simply writes it again.

use crate::error::Result;
use crate::load::file::{OutputFile, UNFINISHED, cannot_write};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

/// Starts the name of a sweep's unfinished file, which tells it from those of other commands.
/// It extends [`UNFINISHED`], so that every release passes over such a file.
pub(super) const SWEEP_UNFINISHED: &str = ".fabricsim-unfinished-sweep-";
/// Each process that tidies the folder can cost a writer one attempt, and few do so at once.
const MOST_ATTEMPTS: usize = 20;
/// Where there are no locks, a file counts as abandoned once it is this old.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Replaces a file whole, even while other processes remove abandoned files.
pub(super) fn write(path: &Path, contents: &[u8]) -> Result<()> {
    write_with(path, |out| out.write_all(contents))
}

fn write_with(
    path: &Path,
    mut fill: impl FnMut(&mut dyn io::Write) -> io::Result<()>,
) -> Result<()> {
    debug_assert!(SWEEP_UNFINISHED.starts_with(UNFINISHED));
    let file = OutputFile::unchecked(path, SWEEP_UNFINISHED);
    let mut attempts = 1;
    loop {
        match file.try_write_with(&mut fill) {
            Err(error) if was_removed(&error) && attempts < MOST_ATTEMPTS => attempts += 1,
            result => return result.map_err(|error| cannot_write(path, &error)),
        }
    }
}

fn was_removed(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
    )
}

/// Removes the files in `folder` whose names start with `prefix`, unless they are being written.
pub(super) fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let has_prefix = entry.file_name().to_string_lossy().starts_with(prefix);
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        if has_prefix && is_file && is_abandoned(&entry.path()) {
            // A file that stays does no harm, and another process may have been first.
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_abandoned(path: &Path) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    match file.try_lock_shared() {
        Ok(()) => true,
        Err(TryLockError::WouldBlock) => false,
        Err(TryLockError::Error(_)) => age(&file).is_some_and(|age| age > ABANDONED_AFTER),
    }
}

fn age(file: &File) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_being_written_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("point.json");
        let mut attempts = 0;
        write_with(&path, |out| {
            attempts += 1;
            remove_abandoned(folder.path(), SWEEP_UNFINISHED);
            out.write_all(b"whole")
        })
        .unwrap();
        assert_eq!(attempts, 1);
        assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    }

    #[test]
    fn a_file_that_is_removed_in_spite_of_its_lock_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("point.json");
        let mut attempts = 0;
        write_with(&path, |out| {
            attempts += 1;
            if attempts == 1 {
                for entry in folder.path().read_dir()? {
                    fs::remove_file(entry?.path())?;
                }
            }
            out.write_all(b"whole")
        })
        .unwrap();
        assert_eq!(attempts, 2);
        assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
    }
}
