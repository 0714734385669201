//! The output of nccl-tests and rccl-tests as launchers and schedulers leave it, and that of
//! `fabricsim bench`. nccl-tests' own JSON is read too.

mod json;
mod lines;
mod row;
mod settings;
mod table;

pub(crate) use row::Row;
pub(crate) use table::{Hints, Table, Unread};

use super::kind::{Kind, NCCL_LOG};
use super::source::{Source, excerpt, pattern, some_of};
use crate::error::{Error, Result};
use row::{Columns, Defect, PartialRow};

const MAX_ROWS: usize = 100_000;

pub(crate) struct Log {
    pub(crate) name: String,
    pub(crate) tables: Vec<Table>,
    encoding_warning: Option<String>,
}

impl Log {
    pub(crate) fn unread(&self) -> impl Iterator<Item = &Unread> {
        self.tables.iter().flat_map(|table| &table.unread)
    }

    /// What the user should know about how the file was read.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.encoding_warning.as_slice().to_vec();
        let (unreadable, inconsistent): (Vec<&Unread>, Vec<&Unread>) = self
            .unread()
            .partition(|row| row.defect == Defect::Unreadable);
        let name = &self.name;
        if !unreadable.is_empty() {
            warnings.push(format!("{name}: could not read {}", listed(&unreadable)));
        }
        if let Some(first) = inconsistent.first() {
            warnings.push(format!(
                "{name}: left out {}. On line {}, {}",
                listed(&inconsistent),
                first.line,
                first.defect
            ));
        }
        warnings
    }
}

/// Counts rows and gives their lines, as in `2 rows, on lines 8, 9`.
fn listed(rows: &[&Unread]) -> String {
    let lines = some_of(rows.iter().map(|row| row.line));
    match rows.len() {
        1 => format!("1 row, on line {lines}"),
        count => format!("{count} rows, on lines {lines}"),
    }
}

pub(crate) fn read(source: &Source) -> Result<Log> {
    read_log(source).map_err(|error| {
        let kind = Kind::instead_of(Some(NCCL_LOG), &source.text);
        kind.map_or(error, |kind| kind.misplaced().at(&source.name))
    })
}

fn read_log(source: &Source) -> Result<Log> {
    let tables = if json::is_json(source) {
        vec![json::read(source)?]
    } else {
        read_text(source)?
    };
    if !tables.iter().any(Table::has_results) {
        let error = no_results(source, &tables);
        return Err(error.with_notes(source.encoding_warning.as_slice()));
    }
    Ok(Log {
        name: source.name.clone(),
        tables,
        encoding_warning: source.encoding_warning.clone(),
    })
}

fn read_text(source: &Source) -> Result<Vec<Table>> {
    let mut reader = Reader::default();
    for line in lines::cleaned(source) {
        if line.debug.is_empty() || !line.text.trim().is_empty() {
            reader.read_line(line.number, &line.text);
        }
        reader.table.note_debug(&line.debug);
        if reader.rows > MAX_ROWS {
            let message = format!("past the limit of {MAX_ROWS} rows in a log; split it");
            return Err(source.fault(line.number, message));
        }
    }
    reader.close_table();
    Ok(reader.tables)
}

/// Says why a log gave neither a row nor a failure.
fn no_results(source: &Source, tables: &[Table]) -> Error {
    const SHAPE: &str = "rows are `size count type [redop] [root] time algbw busbw #wrong`, as \
                         nccl-tests prints them";
    if let Some(unread) = tables.iter().find_map(|table| table.unread.first()) {
        let message = match unread.defect {
            Defect::Unreadable => format!("no row can be read; {SHAPE}"),
            defect => format!("no row can be used; {defect}; give the log as nccl-tests wrote it"),
        };
        source.fault(unread.line, message)
    } else if tables.is_empty() {
        Error::input(format!("holds no nccl-tests table; {SHAPE}")).at(&source.name)
    } else {
        let message = "the log ends before its first row; is it cut off?";
        source.fault(source.last_line(), message)
    }
}

#[derive(Default)]
struct Reader {
    tables: Vec<Table>,
    /// The number of rows in all tables, readable or not.
    rows: usize,
    /// The table that is being read.
    table: Table,
    columns: Option<Columns>,
    /// A row whose results are still to come, because other output cut into it.
    open_row: Option<PartialRow>,
}

impl Reader {
    fn read_line(&mut self, number: usize, text: &str) {
        if let Some(row) = PartialRow::start(number, text) {
            self.begin_row(row);
        } else if let Some(columns) = Columns::of_header(text) {
            self.begin_table(number);
            self.columns = Some(columns);
        } else if is_banner(text) {
            self.begin_table(number);
            self.table.note_heading(text);
        } else if is_footer(text) {
            self.close_row();
            self.table.note_footer(number, text);
        } else if !self.continue_row(text) {
            self.read_other_line(number, text);
        }
    }

    /// Returns whether the line held more results of the open row.
    fn continue_row(&mut self, text: &str) -> bool {
        match &mut self.open_row {
            Some(row) => row.take_results(text, self.columns),
            None => false,
        }
    }

    /// Reads a line that is no part of a table's own layout.
    fn read_other_line(&mut self, number: usize, text: &str) {
        let is_finished = self.table.is_finished;
        let is_next_command =
            is_finished && table::names_a_test(text) && !text.contains("concluded");
        if is_next_command {
            self.close_table();
            self.table.note_heading(text);
        } else if self.table.is_open() && !is_finished && row::is_like_a_row(text) {
            self.table.unread.push(Unread {
                line: number,
                size: None,
                defect: Defect::Unreadable,
            });
        } else {
            self.table.note_heading(text);
            if is_failure(text) && self.table.failure.is_none() && !is_finished {
                self.table.open(number);
                self.table.failure = Some((number, format!("the run died: `{}`", excerpt(text))));
            }
        }
    }

    fn begin_row(&mut self, row: PartialRow) {
        self.close_row();
        if self.table.is_finished {
            self.close_table();
        }
        self.table.open(row.line);
        self.open_row = Some(row);
    }

    fn begin_table(&mut self, number: usize) {
        self.close_row();
        if self.table.has_results() || self.table.is_finished {
            self.close_table();
        }
        self.table.open(number);
    }

    fn close_row(&mut self) {
        let Some(partial) = self.open_row.take() else {
            return;
        };
        self.rows += 1;
        match partial.finish(self.columns) {
            Ok(row) => self.table.rows.push(row),
            Err(defect) => self.table.unread.push(Unread {
                defect,
                line: partial.line,
                size: partial.size(),
            }),
        }
    }

    fn close_table(&mut self) {
        self.close_row();
        self.columns = None;
        let mut table = std::mem::take(&mut self.table);
        table.unread.sort_by_key(|unread| unread.line);
        if table.is_open() {
            self.tables.push(table);
        }
    }
}

/// Whether the line is one of those with which a run starts.
fn is_banner(text: &str) -> bool {
    pattern!(r"(?i)test starting|ccl-tests version|\bnThreads?\s+\d|Using devices|Simulated by")
        .is_match(text)
}

fn is_footer(text: &str) -> bool {
    pattern!(r"(?i)Out of bounds values|Avg bus bandwidth").is_match(text)
}

fn is_failure(text: &str) -> bool {
    let signs = pattern!(concat!(
        r"(?i)Test (NCCL|CUDA|HIP|MPI) failure|Test (failure|timeout)",
        r"|Segmentation fault|CANCELLED AT|exited on signal"
    ));
    signs.is_match(text)
}
