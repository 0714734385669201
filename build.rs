//! Gives the crate a hash of its own source, by which stored results tell one model from another.
//! It also rebuilds when a built-in scenario or the web page changes, since those are compiled in.

use sha2::{Digest, Sha256};
use std::io;
use walkdir::WalkDir;

fn main() -> io::Result<()> {
    for folder in ["src", "topologies", "experiments", "web/src"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    let mut source = Sha256::new();
    for entry in WalkDir::new("src").sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            source.update(std::fs::read(entry.path())?);
        }
    }
    let bytes = source.finalize();
    let hash: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=FABRICSIM_SOURCE_HASH={hash}");
    Ok(())
}
