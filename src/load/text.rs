//! Text files as users save them.

use crate::error::{Error, Result};
use crate::import::{Source, pasting::without_paste_marks};
use std::{fs::File, io::Read, path::Path};

/// The largest file that is read, packed or unpacked.
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
const NOT_UTF8: &str = "has bytes that are not UTF-8, which may be misread; save it as UTF-8";

/// A decoded file.
#[derive(Debug)]
pub(crate) struct Text {
    name: String,
    /// Its lines end in `\n`, and U+FFFD stands for bytes that could not be decoded.
    pub(crate) content: String,
    /// Set if some bytes could not be decoded. The file's reader passes the warning to the user.
    warning: Option<String>,
}

impl Text {
    /// Whether some bytes could not be decoded.
    pub(super) fn has_broken_bytes(&self) -> bool {
        self.warning.is_some()
    }

    /// Adds the encoding warning, if there is one and `warnings` lacks it.
    pub(super) fn add_warning_to(&self, warnings: &mut Vec<String>) {
        if let Some(warning) = &self.warning
            && !warnings.contains(warning)
        {
            warnings.push(warning.clone());
        }
    }

    /// Hands the text to an importer, which passes the warning on.
    pub(crate) fn into_source(self) -> Source {
        Source::new(self.name, &self.content, self.warning)
    }
}

/// All of `reader`, which is refused once it passes the size limit. `name` is for messages.
pub(crate) fn read_bytes(reader: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::input(format!("cannot be read: {error}")).at(name))?;
    refuse_oversize(bytes.len() as u64, name)?;
    Ok(bytes)
}

fn refuse_oversize(bytes: u64, name: &str) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        let message = "is past the limit of 256 MiB for one file; check that it is the right file";
        return Err(Error::input(message).at(name));
    }
    Ok(())
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let name = path.display().to_string();
    let file = File::open(path)
        .map_err(|error| Error::input(format!("cannot be opened: {error}")).at(&name))?;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    refuse_oversize(size, &name)?;
    Ok(file)
}

pub(crate) fn read(path: &Path) -> Result<Text> {
    let name = path.display().to_string();
    let bytes = read_bytes(open(path)?, &name)?;
    decode(&bytes, &name)
}

/// Decodes UTF-8, or UTF-16 that starts with a byte-order mark. `name` is for messages.
pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<Text> {
    let (decoded, _, has_replacements) = encoding_rs::UTF_8.decode(bytes);
    if decoded.contains('\0') {
        let message = "is not a text file, or is UTF-16 without a byte-order mark; unpack it, or \
                       save it as UTF-8";
        return Err(Error::input(message).at(name));
    }
    let content = decoded
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " ");
    let warning = if has_replacements {
        Some(format!("{name} {NOT_UTF8}"))
    } else {
        None
    };
    Ok(Text {
        name: name.to_owned(),
        content,
        warning,
    })
}

/// Removes the shell prompts and code fences around pasted text. Lines keep their numbers.
pub(crate) fn tidied(text: &str) -> String {
    without_paste_marks(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_dropped() {
        let marked = "\u{feff}2\u{a0}µs\r\n";
        for bytes in [
            marked.as_bytes().to_vec(),
            utf16(marked, u16::to_le_bytes),
            utf16(marked, u16::to_be_bytes),
        ] {
            let text = decode(&bytes, "a.toml").unwrap();
            assert_eq!(text.content, "2 µs\n");
            assert_eq!(text.warning, None);
        }
    }

    #[test]
    fn a_stray_byte_is_replaced_alone_and_earns_a_warning() {
        let text = decode(b"2 \xc2\xb5s # caf\xe9", "a.toml").unwrap();
        assert_eq!(text.content, "2 µs # caf\u{fffd}");
        let warning = text.warning.unwrap();
        assert!(warning.starts_with("a.toml "), "{warning}");
        assert!(warning.ends_with("save it as UTF-8"), "{warning}");
    }

    #[test]
    fn utf16_without_its_mark_is_refused() {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let error = decode(&utf16("seed = 1", to_bytes), "a.toml").unwrap_err();
            let message = error.to_string();
            assert!(message.starts_with("a.toml: "), "{message}");
            assert!(message.ends_with("save it as UTF-8"), "{message}");
        }
    }
}
