//! The matrix as it is printed.

use crate::error::Result;
use crate::import::cluster::MAX_PER_NODE;
use crate::import::source::{Source, excerpt, pattern};

/// What lies between two devices. The PCIe paths are ordered from near to far.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Path {
    Same,
    OneSwitch,
    Switches,
    OneCpu,
    Sockets,
    /// A count of NVLinks, which hides how the two GPUs sit on PCIe.
    NvLink(u32),
}

impl Path {
    fn parse(word: &str) -> Option<Self> {
        match word.to_uppercase().as_str() {
            "X" => Some(Self::Same),
            "PIX" => Some(Self::OneSwitch),
            "PXB" => Some(Self::Switches),
            "PHB" | "NODE" => Some(Self::OneCpu),
            "SYS" | "SOC" => Some(Self::Sockets),
            word => match word.strip_prefix("NV")?.parse() {
                Ok(count @ 1..=999) => Some(Self::NvLink(count)),
                _ => None,
            },
        }
    }
}

pub(super) struct Matrix {
    /// The labels of the rows and columns. The GPUs come first, and then the NICs.
    pub(super) names: Vec<String>,
    pub(super) gpus: usize,
    pub(super) paths: Vec<Vec<Path>>,
    /// Each GPU's CPU cores, as printed.
    pub(super) cores: Vec<String>,
}

pub(super) fn is_header(line: &str) -> bool {
    pattern!(r"(?i)^[\s|]*GPU0[\s|]+(GPU1|NIC0|CPU|\w+_\w+)\b").is_match(line)
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|letter: char| letter.is_whitespace() || letter == '|')
        .filter(|word| !word.is_empty())
}

impl Matrix {
    /// Reads the first matrix in the file.
    pub(super) fn read(source: &Source) -> Result<Self> {
        let mut lines = source
            .lines()
            .skip_while(|(_, line)| !is_header(line))
            .filter(|(_, line)| line.contains(char::is_alphanumeric));
        let (header_line, header) = lines.next().unwrap_or_default();
        let mut matrix = Self::from_header(header);
        if matrix.names.len() > 2 * MAX_PER_NODE {
            let message =
                format!("past the limit of {MAX_PER_NODE} GPUs and as many NICs in a node");
            return Err(source.fault(header_line, message));
        }
        for _ in 0..matrix.names.len() {
            let (line, text) = lines.next().unwrap_or_else(|| (source.last_line() + 1, ""));
            matrix
                .add_row(text)
                .map_err(|fault| source.fault(line, fault))?;
        }
        Ok(matrix)
    }

    /// The number of NVLinks that the cell of two GPUs shows.
    pub(super) fn nvlinks(&self, a: usize, b: usize) -> u32 {
        match self.paths[a][b] {
            Path::NvLink(count) => count,
            _ => 0,
        }
    }

    fn from_header(header: &str) -> Self {
        let names: Vec<String> = words(header)
            .take_while(|word| !["CPU", "NUMA"].contains(&word.to_uppercase().as_str()))
            .map(str::to_owned)
            .collect();
        let gpus = names
            .iter()
            .take_while(|name| pattern!(r"(?i)^GPU\d+$").is_match(name))
            .count();
        Self {
            names,
            gpus,
            paths: Vec::new(),
            cores: Vec::new(),
        }
    }

    fn add_row(&mut self, text: &str) -> Result<(), String> {
        let row = self.paths.len();
        let name = &self.names[row];
        let mut cells = words(text);
        if !cells
            .next()
            .is_some_and(|label| label.eq_ignore_ascii_case(name))
        {
            return Err(format!(
                "the row of {name} should be here; is the matrix cut off or wrapped?"
            ));
        }
        let mut paths = Vec::new();
        for (column, other) in self.names.iter().enumerate() {
            let Some(word) = cells.next() else {
                return Err(format!(
                    "the row ends before column {other}; is it cut off?"
                ));
            };
            let Some(path) = Path::parse(word).filter(|&path| self.allows(path, row, column))
            else {
                return Err(format!(
                    "`{}` is not valid in column {other}; cells are X, NV#, PIX, PXB, PHB, NODE or SYS",
                    excerpt(word)
                ));
            };
            if column < row && self.paths[column][row] != path {
                return Err(format!(
                    "{name} to {other} is {word}, but not the other way round; take the dump again"
                ));
            }
            paths.push(path);
        }
        self.paths.push(paths);
        if row < self.gpus {
            self.cores.push(cells.next().unwrap_or_default().to_owned());
        }
        Ok(())
    }

    /// The diagonal holds `X`, as no other cell does, and only GPUs have NVLinks.
    fn allows(&self, path: Path, row: usize, column: usize) -> bool {
        match path {
            Path::Same => row == column,
            Path::NvLink(_) => row != column && row.max(column) < self.gpus,
            _ => row != column,
        }
    }
}
