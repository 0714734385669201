//! The scenario's text: what the files say, what the flags say, and what is assumed.

mod fabric;
mod node;

use super::fabric::{End, Fabric};
use super::node::Node;
use super::{Imported, MAX_DEVICES, Notes, Options, commonest, rails};
use crate::error::{Error, Result};
use crate::units::Rate;
use std::fmt::Display;

/// For a cluster whose files, flags and GPU say nothing of its NICs.
const USUAL_NIC: Rate = Rate(50e9);

/// TOML with comments. An assumption goes both there and into the notes.
struct Page {
    text: String,
    notes: Notes,
}

impl Page {
    fn line(&mut self, text: impl AsRef<str>) {
        self.text += text.as_ref();
        self.text.push('\n');
    }

    fn set(&mut self, key: &str, value: impl Display) {
        self.line(format!("{key} = {value}"));
    }

    fn comment(&mut self, text: &str) {
        let mut line = "#".to_owned();
        for word in text.split(|letter: char| letter.is_whitespace() || letter.is_control()) {
            if line.len() + word.len() >= 120 {
                self.line(std::mem::replace(&mut line, "#  ".to_owned()));
            }
            line = format!("{line} {word}");
        }
        self.line(line);
    }

    fn assume(&mut self, what: impl Display) {
        let note = format!("assumed: {what}");
        self.comment(&note);
        self.notes.push(note);
    }

    /// An entry of a `links` list.
    fn link(&mut self, [a, b]: [&str; 2], more: &[(&str, Option<String>)]) {
        let more: String = more
            .iter()
            .filter_map(|(key, value)| Some(format!(", {key} = {}", value.as_ref()?)))
            .collect();
        self.line(format!(
            "  {{ between = [{}, {}]{more} }},",
            quoted(a),
            quoted(b)
        ));
    }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn in_bits(rate: Rate) -> String {
    quoted(&rate.spelling())
}

pub(super) fn scenario(
    origins: &[String],
    node: Option<&Node>,
    fabric: Option<&Fabric>,
    options: &Options,
    mut notes: Notes,
) -> Result<Imported> {
    let cables = fabric
        .map(|fabric| rails::assign(fabric, node, &mut notes))
        .unwrap_or_default();
    let rail = |end: &End| {
        if let End::Nic { adapter, .. } = end {
            *adapter + 1
        } else {
            0
        }
    };
    let nics = cables
        .iter()
        .flat_map(|cable| &cable.ends)
        .map(rail)
        .max()
        .unwrap_or(0);
    if fabric.is_some() && nics == 0 {
        return Err(Error::input(
            "no cable reaches a NIC of the node; check that the files are of one cluster",
        ));
    }
    let mut page = Page {
        text: String::new(),
        notes: Vec::new(),
    };
    page.comment("Written by `fabricsim import`. Check each line marked `assumed` before you trust a result.");
    notes.iter().for_each(|note| page.comment(note));
    page.notes = notes;
    page.set(
        "description",
        quoted(&format!("Imported from {}", origins.join(" and "))),
    );

    let gpu = options.gpu.or(node.map(|node| node.model.gpu));
    if let (None, Some(Node { model, .. })) = (options.gpu, node)
        && let Some(doubt) = &model.doubt
    {
        page.assume(format!(
            "{} GPUs, going by {doubt}; --gpu names the model",
            model.gpu.preset
        ));
    }
    let is_bare = fabric.is_some_and(|fabric| fabric.is_from_simulator);
    let network = options
        .network
        .as_deref()
        .or((!is_bare).then_some("infiniband"));
    if options.network.is_none() && !is_bare && !fabric.is_some_and(|fabric| fabric.is_infiniband) {
        page.assume("an InfiniBand network; --network names another");
    }
    let presets: Vec<String> = gpu
        .map(|gpu| gpu.preset)
        .into_iter()
        .chain(network)
        .map(quoted)
        .collect();
    if !presets.is_empty() {
        page.set("include", format!("[{}]", presets.join(", ")));
    }

    page.line("\n[node]");
    let cabled_rate = commonest(
        cables
            .iter()
            .filter(|cable| cable.has_nic())
            .filter_map(|cable| cable.rate),
    );
    let own_rate = node.and_then(|node| node.nics.first()?.rate);
    if let (Some(cabled), Some(own)) = (cabled_rate, own_rate)
        && cabled != own
    {
        let (own, cabled) = (own.in_bits(), cabled.in_bits());
        page.assume(format!(
            "the fabric file's {cabled} is right for the NICs, and the node file's {own} is not"
        ));
    }
    match (options.nic_bandwidth.or(cabled_rate).or(own_rate), gpu) {
        _ if node.is_some_and(|node| node.nics.is_empty()) => {}
        (Some(rate), _) => page.set("nic_bandwidth", in_bits(rate)),
        (None, Some(gpu)) => page.assume(format!(
            "the {} preset's NIC rate; --nic-bandwidth sets it",
            gpu.preset
        )),
        (None, None) => {
            page.assume(format!(
                "{} NICs; --nic-bandwidth sets the rate",
                USUAL_NIC.in_bits()
            ));
            page.set("nic_bandwidth", in_bits(USUAL_NIC));
        }
    }
    let per_node = match node {
        Some(node) => node::described(&mut page, node, gpu.unwrap_or(node.model.gpu)),
        None => node::undescribed(
            &mut page,
            fabric.and_then(|fabric| fabric.server.as_ref()),
            nics,
            options,
        ),
    };

    page.line("\n[fabric]");
    match fabric {
        Some(fabric) if fabric.hosts.len() * per_node > MAX_DEVICES => {
            return Err(Error::input(format!(
                "that is past the limit of {MAX_DEVICES} GPUs or NICs in a cluster"
            )));
        }
        Some(fabric) => fabric::write(&mut page, fabric, cables, cabled_rate)?,
        None => {
            page.comment("No fabric file was given. With --nodes, such nodes share one switch that never blocks.");
            page.set("kind", quoted("switch"));
            page.set("nodes", 1);
        }
    }
    Ok(Imported {
        scenario: page.text,
        warnings: page.notes,
    })
}
