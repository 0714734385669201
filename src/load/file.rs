//! Files that are written: checked before the work, and replaced whole or not at all.

use crate::error::{Error, Result};
use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Starts the name of a file that is still being written.
pub(crate) const UNFINISHED: &str = ".fabricsim-unfinished-";
/// Endings of files that users give as input, which a slip of the hand must not replace.
const INPUT_ENDINGS: [&str; 5] = ["toml", "log", "xml", "conf", "et"];

/// A file that is written under another name in its folder, and renamed when it is complete.
#[derive(Debug, Clone)]
pub(crate) struct OutputFile {
    path: PathBuf,
    unfinished_prefix: &'static str,
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    // The temporary file's name, which its errors end with, would only confuse.
    let reason = error.to_string();
    let reason = reason.split(" at path ").next().unwrap_or_default();
    Error::input(format!(
        "cannot be written: {reason}; check its folder, permissions and free space"
    ))
    .at(path.display())
}

impl OutputFile {
    /// A file in a folder that has been checked.
    pub(crate) fn unchecked(path: &Path, unfinished_prefix: &'static str) -> Self {
        Self {
            path: path.to_owned(),
            unfinished_prefix,
        }
    }

    /// Refuses a path that cannot be written, and leaves nothing behind.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let refuse = |message: &str| Err(Error::input(message).at(path.display()));
        if path.is_dir() || path.file_name().is_none() || path.to_string_lossy().ends_with('/') {
            return refuse("is a folder; name a file in it");
        }
        let ending = path.extension().unwrap_or_default();
        if path.exists() && INPUT_ENDINGS.iter().any(|input| ending == *input) {
            return refuse("looks like an input file, and would be replaced; choose another name");
        }
        let is_read_only = path
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().readonly());
        if is_read_only {
            return refuse("is read-only; choose another name");
        }
        // A symbolic link stays, and its target is replaced.
        let target = if path.is_symlink() && path.is_file() {
            canonical(path)
        } else {
            path.to_owned()
        };
        let file = Self::unchecked(&target, UNFINISHED);
        if !file.is_stream() {
            file.create_unfinished()
                .map_err(|error| cannot_write(path, &error))?;
        }
        Ok(file)
    }

    /// The one path to which all spellings of this file lead, whether or not it exists yet.
    /// A device or pipe has none, since a second output to it does not replace the first.
    pub(crate) fn location(&self) -> Option<PathBuf> {
        if self.is_stream() {
            return None;
        }
        Some(canonical(self.folder()).join(self.path.file_name()?))
    }

    pub(crate) fn write_with(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.try_write_with(fill)
            .map_err(|error| cannot_write(&self.path, &error))
    }

    /// Like `write_with`, for a caller that handles some of the system's errors itself.
    pub(crate) fn try_write_with(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_stream() {
            let stream = OpenOptions::new().write(true).open(&self.path)?;
            return write_buffered(&stream, fill);
        }
        let unfinished = self.create_unfinished()?;
        // The lock tells other processes that the writer is alive. Not all file systems have locks.
        let _ = unfinished.as_file().try_lock();
        write_buffered(unfinished.as_file(), fill)?;
        unfinished.as_file().sync_data()?;
        unfinished.persist(&self.path)?;
        Ok(())
    }

    /// A device or pipe, such as `/dev/stdout`, is written in place.
    fn is_stream(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    }

    fn folder(&self) -> &Path {
        match self.path.parent() {
            Some(folder) if !folder.as_os_str().is_empty() => folder,
            _ => Path::new("."),
        }
    }

    fn create_unfinished(&self) -> io::Result<NamedTempFile> {
        // It is made like any new file, so that the user's umask decides who may read it.
        tempfile::Builder::new()
            .prefix(self.unfinished_prefix)
            .make_in(self.folder(), |path| File::create_new(path))
    }
}

/// An existing path without links, `.` or `..`. Any other is returned as it is.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn write_buffered(
    file: &File,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    fill(&mut out)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("page.html");
        let file = OutputFile::check(&path).unwrap();
        assert!(!path.exists());
        file.write_with(|out| out.write_all(b"old")).unwrap();
        let failed = file.write_with(|out| {
            out.write_all(&[b'x'; 100_000])
                .and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(failed.unwrap_err().to_string().contains("page.html"));
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
