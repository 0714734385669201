//! The layouts that a search considers.

use super::keys::FixedKeys;
use crate::error::Result;
use crate::scenario::{
    ContextExchange, Module, Parallelism, Recompute, Scenario, Training, Transformer,
};
use crate::units::Share;

/// Tensor parallelism goes up to a scale-up domain, or to this degree where the domain is smaller.
const WIDEST_TP_OVER_THE_FABRIC: u32 = 16;
/// Context parallelism leaves each GPU at least this many tokens of a sequence.
const LEAST_CONTEXT_TOKENS: u32 = 1024;
const MICRO_BATCHES: [u32; 12] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64];
/// Each step of selective recomputation adds these modules, which cost more than those before.
const SELECTIVE_STEPS: [&[Module]; 4] = [
    &[
        Module::CoreAttention,
        Module::ExpertActivation,
        Module::Norms,
    ],
    &[Module::LatentProjections],
    &[Module::Mlp, Module::SharedExperts],
    &[Module::Experts],
];

pub(super) struct Space<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) given: &'a Training,
    pub(super) model: &'a Transformer,
    pub(super) gpus: u32,
    pub(super) fixed: &'a FixedKeys,
}

/// A copy of `layout` for each of the values.
fn with_each<T>(
    layout: &Training,
    values: Vec<T>,
    set: impl Fn(&mut Training, T),
) -> Vec<Training> {
    let with_value = |value| {
        let mut changed = layout.clone();
        set(&mut changed, value);
        changed
    };
    values.into_iter().map(with_value).collect()
}

fn divisors(whole: u32) -> impl Iterator<Item = u32> {
    let small = (1..=whole.isqrt()).filter(move |&part| whole.is_multiple_of(part));
    let large = small.clone().rev().map(move |part| whole / part);
    small.chain(large.filter(move |&part| part > whole.isqrt()))
}

impl Space<'_> {
    fn check(&self, layout: &Training) -> Result<()> {
        layout.check(&self.scenario.node, self.gpus)
    }

    fn valid(&self, mut layouts: Vec<Training>) -> Vec<Training> {
        layouts.retain(|layout| self.check(layout).is_ok());
        layouts
    }

    /// One layout for each valid set of degrees of parallelism. If there is none, the error is that
    /// of the set that came nearest to being valid.
    pub(super) fn degrees(&self) -> Result<Vec<Training>> {
        let plainest = self.plainest();
        let mut layouts = self.with_tp(&plainest);
        for expand in [Self::with_pp, Self::with_cp, Self::with_experts] {
            layouts = layouts.iter().flat_map(|one| expand(self, one)).collect();
        }
        let valid = self.valid(layouts.clone());
        if valid.is_empty() {
            let mut errors = layouts.iter().filter_map(|one| self.check(one).err());
            let of_batch = errors
                .clone()
                .find(|error| error.key() == Some("global_batch"));
            of_batch
                .or(errors.next())
                .map_or(self.check(&plainest), Err)?;
        }
        Ok(valid)
    }

    /// The given workload with the usual overlaps, and with its other free keys at their defaults.
    fn plainest(&self) -> Training {
        let usual = Training::default();
        let mut layout = self.given.clone();
        macro_rules! reset {
            ($($key:ident),+) => {$(
                if !self.fixed.has(stringify!($key)) {
                    layout.$key = usual.$key;
                }
            )+};
        }
        reset!(
            tp,
            pp,
            cp,
            ep,
            virtual_stages,
            stage_layers,
            micro_batch,
            zero
        );
        reset!(recompute, recompute_modules, recompute_share);
        reset!(expert_tp, shard_group, tp_overlap, cp_exchange);
        layout.overlap |= !self.fixed.has("overlap");
        if !self.fixed.has("pp_overlap") {
            layout.pp_overlap = layout.pp_overlap.map(|_| layout.overlap);
        }
        layout
    }

    fn with_tp(&self, layout: &Training) -> Vec<Training> {
        let widest = self.scenario.domain_gpus().max(WIDEST_TP_OVER_THE_FABRIC);
        let searched = divisors(self.gpus).filter(|&tp| tp <= widest);
        with_each(
            layout,
            self.fixed.or("tp", layout.tp, searched),
            |own, tp| {
                own.tp = tp;
                if !self.fixed.has("sequence_parallel") {
                    own.sequence_parallel = tp > 1;
                }
            },
        )
    }

    fn with_pp(&self, layout: &Training) -> Vec<Training> {
        let left = self.gpus / layout.tp.max(1);
        let searched = divisors(left).filter(|&pp| pp <= self.model.layers);
        with_each(
            layout,
            self.fixed.or("pp", layout.pp, searched),
            |own, pp| {
                own.pp = pp;
                if !own.stage_layers.is_empty() && !self.fixed.has("virtual_stages") {
                    own.virtual_stages = own.stage_layers.len() as u32 / pp.max(1);
                }
            },
        )
    }

    /// For a balanced load under a causal mask, each GPU takes two equal parts of a sequence.
    fn with_cp(&self, layout: &Training) -> Vec<Training> {
        let left = self.gpus / layout.tp.max(1) / layout.pp.max(1);
        let sequence = layout.sequence.unwrap_or(0);
        let suits = |&cp: &u32| {
            cp == 1 || sequence.is_multiple_of(2 * cp) && sequence / cp >= LEAST_CONTEXT_TOKENS
        };
        let degrees = self.fixed.or("cp", layout.cp, divisors(left).filter(suits));
        with_each(layout, degrees, |own, cp| own.cp = cp)
    }

    /// Experts are whole, or split like the other layers.
    fn with_experts(&self, layout: &Training) -> Vec<Training> {
        let Some(experts) = self.model.experts else {
            return vec![layout.clone()];
        };
        let stage_gpus = self.gpus / layout.pp.max(1);
        let mut splits = vec![Some(1), Some(layout.tp)];
        splits.dedup();
        let mut choices = Vec::new();
        for split in self.fixed.or("expert_tp", layout.expert_tp, splits) {
            let left = stage_gpus / split.unwrap_or(1).max(1);
            let searched = divisors(experts).filter(|&ep| left.is_multiple_of(ep));
            let degrees = self.fixed.or("ep", layout.ep, searched);
            choices.extend(degrees.into_iter().map(|ep| (split, ep)));
        }
        with_each(layout, choices, |own, (split, ep)| {
            own.expert_tp = split;
            own.ep = ep;
        })
    }

    /// The ways to shard the state among replicas. ZeRO-1 sends as much as no sharding does and
    /// needs less memory. The higher stages send for every micro-batch, which suits no pipeline.
    pub(super) fn shardings(&self, layout: &Training) -> Vec<Training> {
        let replicas = layout.degree(Parallelism::Dp, self.gpus) * layout.cp;
        let must_agree = layout.sync_every == 1 && layout.staleness == 0;
        let searched = match layout.pp {
            _ if replicas == 1 || !must_agree => 0..=0,
            1 => 1..=3,
            _ => 1..=1,
        };
        let in_domain = self.scenario.domain_gpus() / layout.tp;
        let mut choices = Vec::new();
        for zero in self.fixed.or("zero", layout.zero, searched) {
            // A setting cannot unset a key, so a given group is replaced by all replicas.
            let all = self.given.shard_group.map(|_| replicas);
            let hybrid =
                (zero > 1 && (2..replicas).contains(&in_domain)).then_some(Some(in_domain));
            let groups = [all].into_iter().chain(hybrid);
            let groups = self.fixed.or("shard_group", layout.shard_group, groups);
            choices.extend(groups.into_iter().map(|group| (zero, group)));
        }
        self.valid(with_each(layout, choices, |own, (zero, group)| {
            own.zero = zero;
            own.shard_group = group;
        }))
    }

    /// In rising order.
    pub(super) fn micro_batches(&self, layout: &Training) -> Vec<Training> {
        let per_replica = layout.micro_batches(self.gpus);
        let searched = MICRO_BATCHES.into_iter();
        let searched = searched.filter(|&size| per_replica.is_multiple_of(size));
        let sizes = self.fixed.or("micro_batch", layout.micro_batch, searched);
        self.valid(with_each(layout, sizes, |own, size| own.micro_batch = size))
    }

    /// The choices that change only the time of a layer.
    pub(super) fn exchanges(&self, layout: &Training) -> Vec<Training> {
        let may_overlap = layout.overlap && layout.tp > 1 && layout.sequence_parallel;
        let overlaps = [false].into_iter().chain(may_overlap.then_some(true));
        let forms = match layout.cp {
            1 => vec![layout.cp_exchange],
            _ => vec![ContextExchange::Ring, ContextExchange::AllGather],
        };
        let forms = self.fixed.or("cp_exchange", layout.cp_exchange, forms);
        let mut choices = Vec::new();
        for overlap in self.fixed.or("tp_overlap", layout.tp_overlap, overlaps) {
            choices.extend(forms.iter().map(|&form| (overlap, form)));
        }
        with_each(layout, choices, |own, (overlap, form)| {
            own.tp_overlap = overlap;
            own.cp_exchange = form;
        })
    }

    /// For each number of layers in a chunk, the counts of virtual stages that come nearest to
    /// filling every chunk. The embedding and the output head may each stand for a layer.
    pub(super) fn interleavings(&self, layout: &Training) -> Vec<Training> {
        if layout.pp == 1 || !layout.stage_layers.is_empty() {
            return vec![layout.clone()];
        }
        let layers = self.model.layers;
        let nearest = |size: u32| {
            let round = layout.pp * size;
            [layers.div_ceil(round), (layers + 2) / round]
        };
        let mut counts = Vec::from_iter((1..=layers.div_ceil(layout.pp)).flat_map(nearest));
        counts.sort_unstable();
        counts.dedup();
        let counts = self
            .fixed
            .or("virtual_stages", layout.virtual_stages, counts);
        self.valid(with_each(layout, counts, |own, count| {
            own.virtual_stages = count;
        }))
    }

    /// Series of ever more recomputation: of modules, and of whole layers. In each series a later
    /// layout is slower and needs less memory.
    pub(super) fn recomputations(&self, layout: &Training) -> Vec<Vec<Training>> {
        if self.fixed.has("recompute") {
            return Vec::new();
        }
        let mut modules = Vec::new();
        let mut lists = Vec::new();
        for step in SELECTIVE_STEPS {
            modules.extend(step.iter().filter(|&&module| self.saves_memory(module)));
            lists.push(modules.clone());
        }
        lists.dedup();
        let given_list = layout.recompute_modules.clone();
        let lists = self.fixed.or("recompute_modules", given_list, lists);
        let selective = with_each(layout, lists, |own, list| {
            own.recompute = Recompute::Selective;
            own.recompute_modules = list;
        });

        let chunk_layers = (self.model.layers).div_ceil(layout.pp * layout.virtual_stages);
        let share = |layers: u32| Share(f64::from(layers) / f64::from(chunk_layers));
        let shares = (1..=chunk_layers).map(share);
        let shares = self
            .fixed
            .or("recompute_share", layout.recompute_share, shares);
        let full = with_each(layout, shares, |own, share| {
            own.recompute = Recompute::Full;
            own.recompute_share = share;
        });
        // A pass that hides another's exchanges cannot also repeat its own.
        if layout.ep_overlap && layout.ep > 1 {
            let mut selective = selective;
            selective.retain(|own| !own.recompute_modules.contains(&Module::Experts));
            return vec![selective];
        }
        vec![selective, full]
    }

    fn saves_memory(&self, module: Module) -> bool {
        let model = self.model;
        match module {
            Module::CoreAttention => !self.given.has_flash_attention(model),
            Module::Norms => true,
            Module::LatentProjections => model.latent.is_some(),
            Module::Mlp => (0..model.layers).any(|layer| !model.has_experts(layer)),
            Module::SharedExperts => model.shared_width.is_some_and(|width| width > 0),
            Module::ExpertActivation | Module::Experts => model.experts.is_some(),
        }
    }
}

#[test]
fn divisors_rise_and_stand_once() {
    assert_eq!(Vec::from_iter(divisors(36)), [1, 2, 3, 4, 6, 9, 12, 18, 36]);
    assert_eq!(Vec::from_iter(divisors(8)), [1, 2, 4, 8]);
    assert_eq!(Vec::from_iter(divisors(0)), [0; 0]);
}
