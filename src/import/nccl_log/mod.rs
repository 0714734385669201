//! The output of nccl-tests and rccl-tests as launchers and schedulers leave it, and that of `fabricsim bench`.

mod lines;
mod row;
mod table;

pub(crate) use row::Row;
pub(crate) use table::{Hints, Table};

use super::source::{Source, excerpt, pattern, some_of};
use crate::error::{Error, Result};
use row::{Columns, Pieces};

const MAX_ROWS: usize = 100_000;

pub(crate) struct Log {
    pub(crate) name: String,
    pub(crate) tables: Vec<Table>,
    /// Lines that look like rows, but cannot be read or do not add up.
    pub(crate) unreadable: Vec<usize>,
}

impl Log {
    pub(crate) fn warning(&self) -> Option<String> {
        let (count, lines) = (self.unreadable.len(), some_of(&self.unreadable));
        let rows = if count == 1 {
            "row, on line"
        } else {
            "rows, on lines"
        };
        (count > 0).then(|| format!("{}: could not read {count} {rows} {lines}", self.name))
    }
}

pub(crate) fn read(source: &Source) -> Result<Log> {
    let mut reader = Reader::default();
    for line in lines::cleaned(source) {
        if line.debug.is_empty() || !line.text.trim().is_empty() {
            reader.read_line(line.number, &line.text);
        }
        reader.table.note_debug(&line.debug);
        if reader.rows > MAX_ROWS {
            return Err(source.fault(
                line.number,
                format!("past the limit of {MAX_ROWS} rows in a log; split it"),
            ));
        }
    }
    reader.close_table();
    let Reader {
        tables, unreadable, ..
    } = reader;
    if tables
        .iter()
        .all(|table| table.rows.is_empty() && table.failure.is_none())
    {
        let shape = "rows are `size count type [redop] [root] time algbw busbw #wrong`, as nccl-tests prints them";
        return Err(match (unreadable.first(), tables.first()) {
            (Some(&line), _) => source.fault(line, format!("no row can be read; {shape}")),
            (_, Some(_)) => source.fault(
                source.last_line(),
                "the log ends before its first row; is it cut off?",
            ),
            _ => Error::input(format!("holds no nccl-tests table; {shape}")).at(&source.name),
        });
    }
    Ok(Log {
        name: source.name.clone(),
        tables,
        unreadable,
    })
}

#[derive(Default)]
struct Reader {
    tables: Vec<Table>,
    unreadable: Vec<usize>,
    rows: usize,
    table: Table,
    columns: Option<Columns>,
    /// A row whose results are still to come, because other output cut into it.
    open_row: Option<Pieces>,
}

impl Reader {
    fn read_line(&mut self, number: usize, text: &str) {
        if let Some(pieces) = Pieces::start(number, text) {
            self.close_row();
            if self.table.is_finished {
                self.close_table();
            }
            self.table.open(number);
            self.open_row = Some(pieces);
        } else if let Some(columns) = Columns::of_header(text) {
            self.begin_table(number);
            self.columns = Some(columns);
        } else if pattern!(r"(?i)test starting|\bnThreads?\s+\d|Using devices|Simulated by")
            .is_match(text)
        {
            self.begin_table(number);
            self.table.note_heading(text);
        } else if pattern!(r"(?i)Out of bounds values|Avg bus bandwidth").is_match(text) {
            self.close_row();
            self.table.note_footer(number, text);
        } else if self
            .open_row
            .as_mut()
            .is_some_and(|pieces| pieces.extend(text))
        {
        } else if self.table.is_finished && table::names_a_test(text) && !text.contains("concluded")
        {
            // The command line of the next run.
            self.close_table();
            self.table.note_heading(text);
        } else if self.table.line > 0 && !self.table.is_finished && row::is_like_a_row(text) {
            self.unreadable.push(number);
        } else {
            self.table.note_heading(text);
            if is_failure(text) && self.table.failure.is_none() && !self.table.is_finished {
                self.table.open(number);
                self.table.failure = Some((number, format!("the run died: `{}`", excerpt(text))));
            }
        }
    }

    fn begin_table(&mut self, number: usize) {
        self.close_row();
        if !self.table.rows.is_empty() || self.table.is_finished || self.table.failure.is_some() {
            self.close_table();
        }
        self.table.open(number);
    }

    fn close_row(&mut self) {
        let Some(pieces) = self.open_row.take() else {
            return;
        };
        self.rows += 1;
        match pieces.finish(self.columns) {
            Some(row) => self.table.rows.push(row),
            None => self.unreadable.push(pieces.line),
        }
    }

    fn close_table(&mut self) {
        self.close_row();
        self.columns = None;
        let table = std::mem::take(&mut self.table);
        self.tables.extend((table.line > 0).then_some(table));
    }
}

fn is_failure(text: &str) -> bool {
    let signs = pattern!(
        r"(?i)Test (NCCL|CUDA|HIP|MPI) failure|Test (failure|timeout)|Segmentation fault|CANCELLED AT|exited on signal"
    );
    signs.is_match(text)
}
