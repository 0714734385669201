//! A page of the manual, whose tables stand between named comments.

use crate::Result;
use std::fs;
use std::path::{Path, PathBuf};

const END: &str = "<!-- end -->";

pub(crate) struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            text: fs::read_to_string(path)?,
        })
    }

    pub(crate) fn replace(&mut self, name: &str, table: &str) -> Result<()> {
        let mark = format!("<!-- table: {name} -->\n");
        let missing = || format!("{} lacks the table `{name}`", self.path.display());
        let start = self.text.find(&mark).ok_or_else(missing)? + mark.len();
        let length = self.text[start..].find(END).ok_or_else(missing)?;
        self.text.replace_range(start..start + length, table);
        println!("{table}");
        Ok(())
    }

    pub(crate) fn save(self) -> Result<()> {
        Ok(fs::write(self.path, self.text)?)
    }
}
