//! `fabricsim serve`.

use super::output::{note, print};
use crate::command::Verdict;
use crate::error::Result;
use crate::serve::Server;

/// Open the simulator in a browser
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fabricsim serve dgx-b200\n\n\
    The server listens only on 127.0.0.1, and reads no file outside the working folder.")]
pub(super) struct Args {
    /// The scenario that the page starts with: a scenario file below the working folder, or a built-in name
    scenario: Option<String>,
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8642)]
    port: u16,
    /// Print the address without opening a browser
    #[arg(long)]
    no_open: bool,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let server = Server::bind(self.port, self.scenario)?;
        let address = server.address();
        print(&format!("{address}\n"))?;
        note("note", "Ctrl-C stops the server");
        if !self.no_open && open::that_detached(&address).is_err() {
            note(
                "note",
                "no browser could be started; open the address in one",
            );
        }
        server.run()?;
        Ok(Verdict::Done)
    }
}
