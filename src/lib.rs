//! A fast discrete-event network simulator for GPU training clusters.
//!
//! Load a [`Scenario`], set keys, simulate, and read the [`Outcome`]:
//!
//! ```
//! let mut scenario = fabricsim::Scenario::from_toml(
//!     r#"
//!     node = { nic_bandwidth = "200Gbps" }
//!     fabric = { kind = "ring", nodes = 8 }
//!     workload = { op = "all-reduce", size = "14GB" }
//!     "#,
//! )?;
//! assert!((scenario.simulate()?.time_s - 0.98).abs() < 1e-6);
//!
//! scenario.set("impairment.on", "node3/nic0")?.set("impairment.bandwidth_share", "50%")?;
//! let outcome = scenario.simulate()?;
//! assert!(outcome.time_s > 1.9 * outcome.analytic_time_s);
//! # Ok::<(), fabricsim::Error>(())
//! ```
//!
//! The same scenario always gives the same outcome, on any number of threads.
//!
//! The default feature `cli` builds the `fabricsim` command. A library user can turn it off.

mod api;
#[cfg(feature = "cli")]
mod call;
#[cfg(feature = "cli")]
mod cli;
mod collective;
// The library offers only some of the commands.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod command;
mod engine;
mod error;
mod event;
mod fabric;
mod formula;
#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;
mod import;
mod load;
#[cfg(feature = "python")]
#[path = "../python/native.rs"]
mod python;
mod report;
mod scenario;
#[cfg(feature = "cli")]
mod serve;
mod simulation;
mod study;
#[cfg(test)]
mod testing;
mod topology;
mod transformer;
mod units;
mod workload;

pub use api::{Estimate, Outcome, Scenario};
pub use error::{Error, ErrorKind};

/// The entry point of the `fabricsim` binary, and no part of the library's promises.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub fn command_line() -> std::process::ExitCode {
    cli::main(std::env::args_os(), None).into()
}
