//! Files that are written: checked before the work, and replaced whole or not at all.

use crate::error::{Error, Result};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// Starts the name of a file that is still being written.
pub(crate) const UNFINISHED: &str = ".fabricsim-unfinished-";
/// Endings of files that users give as input, which a slip of the hand must not replace.
const INPUTS: [&str; 5] = ["toml", "log", "xml", "conf", "et"];

#[derive(Debug, Clone)]
pub(crate) struct OutputFile(PathBuf);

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
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Refuses a path that cannot be written, and leaves nothing behind.
    pub(crate) fn check(path: &Path) -> Result<Self> {
        let refuse = |message: &str| Err(Error::input(message).at(path.display()));
        if path.is_dir() || path.file_name().is_none() || path.to_string_lossy().ends_with('/') {
            return refuse("is a folder; name a file in it");
        }
        if path.exists()
            && path
                .extension()
                .is_some_and(|ending| INPUTS.iter().any(|input| ending == *input))
        {
            return refuse("looks like an input file, and would be replaced; choose another name");
        }
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().readonly())
        {
            return refuse("is read-only; choose another name");
        }
        // A symbolic link stays, and its target is replaced.
        let file = Self(if path.is_symlink() && path.is_file() {
            path.canonicalize().unwrap_or(path.into())
        } else {
            path.into()
        });
        if !file.is_stream() {
            file.temporary()
                .map_err(|error| cannot_write(path, &error))?;
        }
        Ok(file)
    }

    pub(crate) fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(|out| out.write_all(contents.as_ref()))
    }

    pub(crate) fn write_with(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let buffered = |file: &std::fs::File| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush())
        };
        let written = if self.is_stream() {
            std::fs::OpenOptions::new()
                .write(true)
                .open(&self.0)
                .and_then(|file| buffered(&file))
        } else {
            self.temporary().and_then(|temporary| {
                buffered(temporary.as_file())?;
                temporary.as_file().sync_data()?;
                temporary
                    .persist(&self.0)
                    .map(drop)
                    .map_err(|error| error.error)
            })
        };
        written.map_err(|error| cannot_write(&self.0, &error))
    }

    /// A device or pipe, such as `/dev/stdout`, is written in place.
    fn is_stream(&self) -> bool {
        self.0
            .metadata()
            .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
    }

    fn temporary(&self) -> io::Result<tempfile::NamedTempFile> {
        let folder = self
            .0
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        // Made like any new file, so that the user's umask decides who may read it.
        tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(folder, |path| std::fs::File::create_new(path))
    }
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
        file.write("old").unwrap();
        let failed = file.write_with(|out| {
            out.write_all(&[b'x'; 100_000])
                .and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(failed.unwrap_err().to_string().contains("page.html"));
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
