//! What jobs run on: an engine, the groups of ranks, and the library's plan for each call.

use super::trail::{Dependency, GroupCall, Trail};
use super::{Setting, trace, training};
use crate::collective::{self, Call, Choice, Layout};
use crate::engine::{self, Engine, Flow, GroupId, JobId, Notice, OperationId, Plan, PlanId};
use crate::engine::{Signal, Token};
use crate::error::Result;
use crate::event::{Arena, Key};
use crate::fabric::{Fabric, Router};
use crate::scenario::{Algorithm, Op};
use crate::units::{Duration, Instant};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use typed_index_collections::TiVec;

/// The memory of one stream in a schedule, as measured on trees.
const PLANNED_STREAM_BYTES: f64 = 220.0;

/// What a timer, an operation or a flow is about, in the terms of the job that started it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    /// The one operation of a collective workload.
    Collective,
    /// The start of that operation's member.
    Member(u32),
    /// The flow with that number.
    Flow(u32),
    Training(training::Topic),
    Trace(trace::Topic),
}

/// Why `Runtime::advance` returned.
pub(crate) enum Step {
    Signal {
        job: JobId,
        topic: Topic,
        signal: Signal,
    },
    /// Some work was done, with nothing to tell.
    Tick,
    /// Nothing can move any more.
    Stuck,
}

/// Something that a job waits for.
struct Wait {
    job: JobId,
    topic: Topic,
    /// An operation gives one signal for each member.
    signals_left: u32,
    /// When the wait expires, if it is a timer.
    due: Option<Instant>,
    /// What has led to a timer's end, to a flow's start or to an operation's latest entry.
    trail: Trail,
    /// The operation or the flow, if trails are recorded.
    dependency: Dependency,
}

impl Wait {
    /// What has led to one of its signals.
    fn trail_to(&self, signal: Signal, now: Instant) -> Trail {
        let gpu = match (&self.dependency, signal) {
            (Dependency::Operation(call), Signal::Finished { member }) => {
                call.gpus[member as usize]
            }
            (Dependency::Flow(flow), _) => flow.to,
            _ => return self.trail.clone(),
        };
        self.trail.then(now, gpu, self.dependency.clone())
    }
}

struct Group {
    job: JobId,
    layout: Rc<Layout>,
}

impl Group {
    /// Chooses an algorithm for a call, and builds its schedule.
    fn draw_up(
        &self,
        fabric: &Fabric<'_>,
        router: &mut Router<'_>,
        id: GroupId,
        call: Call,
    ) -> Result<Plan> {
        let layout = &self.layout;
        let choice = collective::choose(fabric, layout, call)?;
        check_schedule_fits(layout, choice)?;
        Ok(Plan {
            job: self.job,
            group: id,
            layout: Rc::clone(layout),
            call,
            choice,
            schedule: collective::schedule(fabric, router, layout, call, choice)?,
        })
    }
}

impl GroupCall {
    /// The plan that the call had in its run, for a group with this id.
    pub(crate) fn plan(
        &self,
        fabric: &Fabric<'_>,
        router: &mut Router<'_>,
        id: GroupId,
    ) -> Result<Plan> {
        let group = Group {
            job: self.job,
            layout: layout_of(fabric, self.job, self.gpus.clone())?,
        };
        group.draw_up(fabric, router, id, self.call)
    }
}

fn layout_of(fabric: &Fabric<'_>, job: JobId, gpus: Vec<u32>) -> Result<Rc<Layout>> {
    let scenario = fabric.scenario;
    let layout = Layout::new(scenario, &fabric.topology, gpus)?;
    Ok(Rc::new(
        layout.running(&scenario.workloads[usize::from(job)]),
    ))
}

/// What the runtime keeps of a plan that the engine has.
struct PlanSummary {
    layout: Rc<Layout>,
    op: Op,
    choice: Choice,
    /// What trails call its operations, if they are recorded.
    dependency: Dependency,
}

/// The members that have entered an operation so far.
#[derive(Clone, Copy)]
struct Entries {
    plan: PlanId,
    token: Token,
    count: u32,
    latest: Instant,
}

pub(crate) struct Runtime<'a> {
    pub(crate) fabric: &'a Fabric<'a>,
    pub(crate) engine: Box<dyn Engine + 'a>,
    /// For each GPU, how long collectives waited for it alone.
    pub(crate) lateness: FxHashMap<u32, Duration>,
    /// What has led to the latest signal.
    pub(crate) cause: Trail,
    /// The trail at the start of the run.
    origin: Trail,
    /// For a job that follows others, the trail to the end of the last of those.
    later_origins: FxHashMap<JobId, Trail>,
    /// Shows whether the copies of a channel would take the same route.
    router: Router<'a>,
    groups: TiVec<GroupId, Group>,
    /// The groups of a background job's last pass, by their GPUs, for its next pass.
    spare_groups: FxHashMap<(JobId, Vec<u32>), Vec<GroupId>>,
    plans: TiVec<PlanId, PlanSummary>,
    plan_ids: FxHashMap<(GroupId, Call), PlanId>,
    entries: TiVec<OperationId, Entries>,
    waits: Arena<Token, Wait>,
}

impl<'a> Runtime<'a> {
    pub(crate) fn new(fabric: &'a Fabric<'a>, engine: Box<dyn Engine + 'a>) -> Self {
        Self {
            fabric,
            engine,
            lateness: FxHashMap::default(),
            cause: Trail::default(),
            origin: Trail::default(),
            later_origins: FxHashMap::default(),
            router: Router::new(fabric),
            groups: TiVec::new(),
            spare_groups: FxHashMap::default(),
            plans: TiVec::new(),
            plan_ids: FxHashMap::default(),
            entries: TiVec::new(),
            waits: Arena::default(),
        }
    }

    /// Records trails. No job has started yet.
    pub(crate) fn record_trails(&mut self) {
        self.origin = Trail::recording();
        self.cause = self.origin.clone();
    }

    /// The latest signal has ended the last of the jobs that this job waits for.
    pub(crate) fn release(&mut self, job: JobId) {
        self.later_origins.insert(job, self.cause.clone());
    }

    /// What leads to the start of one of a job's ranks.
    pub(super) fn trail_to_start(&self, setting: &Setting<'_>, rank: usize) -> Trail {
        let gpu = setting.ranks[rank];
        let origin = self.later_origins.get(&setting.job).unwrap_or(&self.origin);
        let trail = origin.then(setting.start, gpu, Dependency::Start);
        trail.then(setting.starts[rank], gpu, Dependency::Compute)
    }

    pub(crate) fn now(&self) -> Instant {
        self.engine.now()
    }

    /// Runs until there is something to tell.
    pub(crate) fn advance(&mut self) -> Result<Step> {
        let (token, signal) = match self.engine.advance()? {
            Notice::Signal(token, signal) => (token, signal),
            Notice::Tick => return Ok(Step::Tick),
            Notice::Stuck => return Ok(Step::Stuck),
        };
        let wait = &mut self.waits[token];
        if wait.trail.is_recording() {
            self.cause = wait.trail_to(signal, self.engine.now());
        }
        let step = Step::Signal {
            job: wait.job,
            topic: wait.topic,
            signal,
        };
        wait.signals_left -= 1;
        if wait.signals_left == 0 {
            self.waits.remove(token);
        }
        Ok(step)
    }

    fn wait_for(&mut self, job: JobId, topic: Topic, signals: u32) -> Token {
        self.waits.insert(Wait {
            job,
            topic,
            signals_left: signals,
            due: None,
            trail: Trail::default(),
            dependency: Dependency::default(),
        })
    }

    /// A timer for a time that has passed runs out at once. `trail` is what leads to that time.
    pub(super) fn set_timer(&mut self, job: JobId, at: Instant, topic: Topic, trail: Trail) {
        let token = self.wait_for(job, topic, 1);
        self.waits[token].trail = trail;
        self.waits[token].due = Some(at);
        self.engine.set_timer(at.max(self.engine.now()), token);
    }

    /// When these jobs next do anything, if they are held up by a retransmission timeout.
    pub(crate) fn stalled_until(&mut self, is_chosen: &dyn Fn(JobId) -> bool) -> Option<Instant> {
        let timeout = self.engine.timeout_awaited_by(is_chosen)?;
        let waits = self.waits.iter().filter(|(_, wait)| is_chosen(wait.job));
        Some(
            waits
                .filter_map(|(_, wait)| wait.due)
                .fold(timeout, Instant::min),
        )
    }

    pub(super) fn start_flow(&mut self, flow: Flow, topic: Topic) -> Result<()> {
        let token = self.wait_for(flow.job, topic, 1);
        if self.cause.is_recording() {
            self.waits[token].trail = self.cause.clone();
            self.waits[token].dependency = Dependency::Flow(Arc::new(flow));
        }
        self.engine.start_flow(flow, token)
    }

    /// Forms a group of the cluster's GPUs. Its members are counted in their order.
    pub(super) fn group(&mut self, job: JobId, gpus: Vec<u32>) -> Result<GroupId> {
        let spares = self.spare_groups.get_mut(&(job, gpus.clone()));
        if let Some(id) = spares.and_then(Vec::pop) {
            return Ok(id);
        }
        let layout = layout_of(self.fabric, job, gpus)?;
        Ok(self.groups.push_and_get_key(Group { job, layout }))
    }

    /// Lets a job that has ended use its groups and their connections again.
    pub(crate) fn recycle_groups(&mut self, job: JobId) {
        self.spare_groups.retain(|(owner, _), _| *owner != job);
        for (id, group) in self.groups.iter_enumerated().rev() {
            if group.job == job {
                let gpus = group.layout.ranks.clone();
                self.spare_groups.entry((job, gpus)).or_default().push(id);
            }
        }
    }

    /// Makes a call ready to run. Asking again costs a look-up.
    pub(super) fn plan(&mut self, group: GroupId, call: Call) -> Result<PlanId> {
        if let Some(&id) = self.plan_ids.get(&(group, call)) {
            return Ok(id);
        }
        let plan = self.groups[group].draw_up(self.fabric, &mut self.router, group, call)?;
        let id = self.prepare(plan)?;
        self.plan_ids.insert((group, call), id);
        Ok(id)
    }

    /// Hands a plan to the engine.
    fn prepare(&mut self, plan: Plan) -> Result<PlanId> {
        let described = self.origin.is_recording().then(|| GroupCall {
            job: plan.job,
            gpus: plan.layout.ranks.clone(),
            call: plan.call,
        });
        let summary = PlanSummary {
            dependency: described
                .map(Arc::new)
                .map(Dependency::Operation)
                .unwrap_or_default(),
            layout: Rc::clone(&plan.layout),
            op: plan.call.op,
            choice: plan.choice,
        };
        let id = self.engine.prepare(plan)?;
        debug_assert_eq!(id, self.plans.next_key(), "engines number plans in order");
        self.plans.push(summary);
        Ok(id)
    }

    pub(super) fn choice(&self, plan: PlanId) -> Choice {
        self.plans[plan].choice
    }

    /// Starts one run of a plan, which no member has entered yet. `key` addresses its jitter.
    pub(super) fn launch(
        &mut self,
        job: JobId,
        plan: PlanId,
        key: Key,
        topic: Topic,
    ) -> Result<OperationId> {
        let token = self.wait_for(job, topic, self.plans[plan].layout.members());
        let operation = self.engine.launch(plan, key, token)?;
        self.waits[token].dependency = self.plans[plan].dependency.clone();
        let entries = Entries {
            plan,
            token,
            count: 0,
            latest: Instant::START,
        };
        if self.entries.get(operation).is_none() {
            self.entries.resize(usize::from(operation) + 1, entries);
        }
        self.entries[operation] = entries;
        Ok(operation)
    }

    /// A member joins an operation, once.
    pub(super) fn enter(&mut self, operation: OperationId, member: u32) -> Result<()> {
        self.note_lateness(operation, member);
        if self.cause.is_recording() {
            self.waits[self.entries[operation].token].trail = self.cause.clone();
        }
        self.engine.enter(operation, member)
    }

    /// The last member to enter has kept all others waiting since the one before it came.
    fn note_lateness(&mut self, operation: OperationId, member: u32) {
        let now = self.now();
        let entries = &mut self.entries[operation];
        let waited = now - entries.latest;
        entries.latest = now;
        entries.count += 1;
        let plan = &self.plans[entries.plan];
        let members = plan.layout.members();
        // A broadcast between two ranks is a send, which is meant to be waited for.
        let is_collective = members > 2 || (members == 2 && plan.op != Op::Broadcast);
        if entries.count == members && is_collective && waited > Duration::ZERO {
            let gpu = plan.layout.ranks[member as usize];
            *self.lateness.entry(gpu).or_default() += waited;
        }
    }
}

/// Refuses a schedule that would exhaust memory, before it is built.
fn check_schedule_fits(layout: &Layout, choice: Choice) -> Result<()> {
    let streams_per_channel = match choice.algorithm {
        Algorithm::Direct | Algorithm::HalvingDoubling => 0.0,
        _ if choice.reduces_in_hubs => 4.0 * layout.islands.len() as f64,
        Algorithm::Pat => f64::from(layout.members()) * f64::from(choice.depth),
        Algorithm::Tree => 4.0 * f64::from(layout.members()),
        _ => f64::from(layout.members()),
    };
    let bytes = streams_per_channel * f64::from(choice.channels) * PLANNED_STREAM_BYTES;
    engine::check_memory(bytes, "use fewer ranks or library.channels")
}
