//! Text files as users save them.

use crate::error::{Error, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::{fs::File, io::Read, path::Path};

/// The largest file that is read, packed or unpacked.
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;

/// All of `reader`, which is refused once it passes the size limit. `name` is for messages.
pub(crate) fn read_bytes(reader: impl Read, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes);
    read.map_err(|error| Error::input(format!("cannot be read: {error}")).at(name))?;
    refuse_oversize(bytes.len() as u64, name).map(|()| bytes)
}

fn refuse_oversize(bytes: u64, name: &str) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        return Err(Error::input(
            "is past the limit of 256 MiB for one file; check that it is the right one",
        )
        .at(name));
    }
    Ok(())
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let name = path.display().to_string();
    let file = File::open(path)
        .map_err(|error| Error::input(format!("cannot be opened: {error}")).at(&name))?;
    refuse_oversize(file.metadata().map_or(0, |metadata| metadata.len()), &name).map(|()| file)
}

pub(crate) fn read(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    decode(&read_bytes(open(path)?, &name)?, &name)
}

/// Decodes UTF-8, UTF-16 or Windows-1252, drops a byte-order mark, and turns every line ending into `\n`.
pub(crate) fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| match bytes {
        [1..=127, 0, 1..=127, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, 0, 1..=127, ..] => (UTF_16BE, 0),
        _ if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
        _ => (WINDOWS_1252, 0),
    });
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[mark..]);
    if damaged || text.contains('\0') {
        return Err(Error::input("is not a text file; unpack it, or save it as UTF-8").at(name));
    }
    Ok(text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace('\u{a0}', " "))
}

/// Empties the shell prompts and code fences above and below pasted text. Lines keep their numbers.
pub(super) fn without_paste_marks(text: &str) -> String {
    let is_mark = |line: &&str| {
        let line = line.trim();
        let is_login = !line.starts_with('#')
            && line
                .split_once(['$', '#', '%'])
                .is_some_and(|(before, _)| before.contains('@'));
        let is_prompt = ["$", "> ", "% ", "PS "]
            .iter()
            .any(|start| line.starts_with(start))
            || is_login;
        line.is_empty()
            || line.starts_with("```")
            || (is_prompt && !line.contains(['=', '"', '\'', '{']))
    };
    let lines: Vec<&str> = text.lines().collect();
    let first = lines.iter().position(|line| !is_mark(line)).unwrap_or(0);
    let end = lines
        .iter()
        .rposition(|line| !is_mark(line))
        .map_or(lines.len(), |last| last + 1);
    "\n".repeat(first) + &lines[first..end].join("\n")
}
