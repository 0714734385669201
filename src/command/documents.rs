//! The pages and tables that a command makes beside its report, and where they go.

use crate::error::{Error, Result};
use crate::load::file::OutputFile;
use crate::report::html::{Page, Section};
use crate::study::sweep::Store;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PAGE_NAME: &str = "report.html";

/// Where a request wants a document.
#[derive(Debug, Clone)]
pub(crate) enum Destination {
    /// In the command's result.
    Memory,
    /// On disk, without passing through memory as a whole.
    Path(PathBuf),
}

/// A page, table or timeline in memory.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    /// Such as `report.html` or `links.csv`.
    pub(crate) name: &'static str,
    pub(crate) contents: Vec<u8>,
}

/// All that a command was asked for in memory.
#[derive(Debug, Clone, Default)]
pub(crate) struct InMemory {
    pub(crate) files: Vec<Document>,
    /// The sentences at the top of the page, if that is among the files.
    pub(crate) answer: String,
    /// The rest of that page.
    pub(crate) sections: Vec<Section>,
}

/// A destination that has been checked, and that no other document has.
pub(super) enum Reserved {
    Memory { name: &'static str },
    File(OutputFile),
}

/// A path that one document has taken.
struct Claim {
    location: PathBuf,
    flag: &'static str,
}

/// The documents of one command. All are reserved before the work, so a bad path costs nothing.
#[derive(Default)]
pub(super) struct Documents {
    claims: Vec<Claim>,
    in_memory: InMemory,
}

impl Documents {
    /// `name` is the document's name in memory, and `flag` is how the user asked for it.
    pub(super) fn reserve(
        &mut self,
        destination: &Destination,
        name: &'static str,
        flag: &'static str,
    ) -> Result<Reserved> {
        let Destination::Path(path) = destination else {
            return Ok(Reserved::Memory { name });
        };
        let file = OutputFile::check(path)?;
        if let Some(location) = file.location() {
            if let Some(earlier) = self.claims.iter().find(|claim| claim.location == location) {
                return Err(written_twice(path, earlier.flag, flag));
            }
            self.claims.push(Claim { location, flag });
        }
        Ok(Reserved::File(file))
    }

    /// Reserves the place of the HTML page, if one is wanted.
    pub(super) fn reserve_page(&mut self, page: Option<&Destination>) -> Result<Option<Reserved>> {
        page.map(|destination| self.reserve(destination, PAGE_NAME, "--html"))
            .transpose()
    }

    /// The page may lie in a sweep's folder, but not in place of one of the sweep's own files.
    pub(super) fn reserve_page_beside(
        &mut self,
        page: Option<&Destination>,
        store: &Store,
    ) -> Result<Option<Reserved>> {
        let place = self.reserve_page(page)?;
        if let Some(Destination::Path(path)) = page
            && let Some(Reserved::File(file)) = &place
            && store.may_write(file)
        {
            return Err(written_twice(path, "--out", "--html"));
        }
        Ok(place)
    }

    pub(super) fn write(
        &mut self,
        place: &Reserved,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        match place {
            Reserved::File(file) => file.write_with(fill),
            Reserved::Memory { name } => {
                let mut contents = Vec::new();
                fill(&mut contents)
                    .map_err(|error| Error::input(format!("cannot be made: {error}")).at(name))?;
                self.in_memory.files.push(Document { name, contents });
                Ok(())
            }
        }
    }

    pub(super) fn write_page(
        &mut self,
        place: &Reserved,
        page: Page,
        warnings: &[String],
    ) -> Result<()> {
        if let Reserved::Memory { .. } = place {
            self.in_memory.answer = page.answer().to_owned();
            self.in_memory.sections = page.all_sections().to_vec();
        }
        let html = page.warnings(warnings).render();
        self.write(place, |out| out.write_all(html.as_bytes()))
    }

    /// Adds a document that never goes to disk.
    pub(super) fn keep(&mut self, name: &'static str, contents: Vec<u8>) {
        self.in_memory.files.push(Document { name, contents });
    }

    pub(super) fn finish(self) -> InMemory {
        self.in_memory
    }
}

/// Does `work` in the folder, or else in one that is removed afterwards.
pub(super) fn in_folder<T>(
    folder: Option<&Path>,
    work: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    if let Some(folder) = folder {
        return work(folder);
    }
    let scratch = tempfile::tempdir().map_err(|error| {
        Error::input(format!(
            "cannot make a temporary folder: {error}; give --out"
        ))
    })?;
    work(scratch.path())
}

pub(super) fn written_twice(path: &Path, first_flag: &str, second_flag: &str) -> Error {
    Error::input(format!(
        "would be written by both {first_flag} and {second_flag}; give each a path of its own"
    ))
    .at(path.display())
}
