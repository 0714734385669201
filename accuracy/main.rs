//! Holds the model against the measurements in this folder, and writes the tables of
//! `docs/accuracy.md` and the bands that `accept` uses. With `--fit` it first fits the presets'
//! constants. The name of a part picks that part alone.

mod case;
mod collectives;
mod constants;
mod fit;
mod page;
mod spread;
mod steps;
mod ultra_ethernet;

use case::{Case, Level};
use constants::Constants;
use page::Page;
use spread::Outcome;
use std::path::Path;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

const PARTS: [&str; 3] = ["collectives", "steps", "ultra-ethernet"];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_known = |word: &String| word == "--fit" || PARTS.contains(&word.as_str());
    if !arguments.iter().all(is_known) {
        return Err("the arguments are --fit, and collectives, steps or ultra-ethernet".into());
    }
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let wants = |part: &str| has(part) || !PARTS.into_iter().any(has);
    let refits = has("--fit");
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = root.join("accuracy");
    let presets = root.join("topologies");
    let mut page = Page::open(&root.join("docs/accuracy.md"))?;

    if wants("collectives") {
        let cases = case::read_collectives(&folder.join("collectives.csv"))?;
        let constants = Constants::read(&folder.join("constants.csv"), &presets)?;
        let outcomes = study(&cases, constants, refits)?;
        collectives::write_bands(&outcomes, &folder.join("bands.csv"))?;
        page.replace("collectives", &collectives::summary(&outcomes))?;
        page.replace("sites", &collectives::by_site(&outcomes))?;
        page.replace("bands", &collectives::bands_table(&outcomes))?;
    }
    if wants("steps") {
        let cases = case::read_steps(&folder.join("steps.csv"))?;
        let constants = Constants::read(&folder.join("compute.csv"), &presets)?;
        let outcomes = study(&cases, constants, refits)?;
        page.replace("steps", &steps::summary(&outcomes))?;
        page.replace("publishers", &steps::by_publisher(&outcomes))?;
    }
    if wants("ultra-ethernet") {
        let table = ultra_ethernet::table(&folder.join("ultra-ethernet.csv"))?;
        page.replace("ultra-ethernet", &table)?;
    }
    page.save()
}

/// Each case's error with the presets' constants, and with constants that have not seen its site.
fn study(cases: &[Case], mut constants: Constants, refits: bool) -> Result<Vec<Outcome<'_>>> {
    if refits {
        constants = fit::fit(cases, constants)?;
        constants.write()?;
    }
    let all: Vec<&Case> = cases.iter().collect();
    let fitted = fit::gaps(&all, &constants, Level::Auto)?;
    let unseen = fit::unseen_gaps(cases, &constants)?;
    let outcome = |((case, fitted), unseen): ((_, f64), f64)| Outcome {
        case,
        fitted: fitted.exp_m1(),
        unseen: unseen.exp_m1(),
    };
    Ok(cases.iter().zip(fitted).zip(unseen).map(outcome).collect())
}
