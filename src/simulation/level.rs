//! The choice of an engine level.

use crate::engine;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::{Level, Scenario};

/// Compiles a scenario for the level that it asks for, or else for the one that suits it.
pub(crate) fn compile(scenario: &Scenario) -> Result<Fabric<'_>> {
    let mut fabric = Fabric::new(scenario)?;
    if scenario.engine.requested_level().is_none() {
        fabric.level = choose(&fabric);
    }
    match engine::refusal(fabric.level, &fabric) {
        Some(reason) => Err(Error::setting("engine.level", reason)),
        None => Ok(fabric),
    }
}

fn choose(fabric: &Fabric<'_>) -> Level {
    match engine::refusal(Level::Chunk, fabric) {
        Some(_) => Level::Packet,
        None => Level::Chunk,
    }
}
