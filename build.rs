//! Rebuilds when a built-in scenario or the web page changes, since they are compiled into the binary.

fn main() {
    println!("cargo::rerun-if-changed=topologies");
    println!("cargo::rerun-if-changed=experiments");
    println!("cargo::rerun-if-changed=web/src");
}
