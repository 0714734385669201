//! Cuts collectives and flows into single messages, for the engines that move those.

mod budget;
mod collapse;
mod connections;
mod network;
mod operation;
mod prepared;
mod records;
mod streams;

pub(super) use collapse::UnderWay;
pub(super) use network::{ConnectionId, HELD_UP, Network, Outgoing, Report, Request, Timer};
pub(super) use records::Resends;

use super::{
    ConnectionName, Engine, Expected, Flow, JobId, MessageRecord, Notice, OperationId, Token,
};
use super::{Plan, PlanId, Signal, Traffic, keys};
use crate::collective::{Actor, StreamShape};
use crate::error::Result;
use crate::event::{Arena, Key, id_type};
use crate::fabric::{Allowance, Fabric};
use crate::units::{Duration, Instant};
use budget::ChunkCount;
use connections::GroupConnections;
use operation::Operation;
use prepared::Prepared;
use records::{RecordId, Records};
use std::collections::VecDeque;
use std::rc::Rc;
use typed_index_collections::TiVec;

id_type! {
    /// A message on its way from one rank to another.
    pub(crate) struct TransferId;
}

/// What a message is sent for.
#[derive(Clone, Copy)]
enum Purpose {
    Stream {
        operation: OperationId,
        stream: u32,
        to: Actor,
    },
    Flow(Token),
}

/// A message under way, and what is to be done when the network delivers it.
struct Transfer {
    purpose: Purpose,
    job: JobId,
    /// The connection that takes it to its receiver.
    connection: ConnectionId,
    /// What is sent on, and by which connection, once a relay has the message.
    after_relay: Option<Box<(ConnectionId, Outgoing)>>,
    /// Whether the message went to the relay in two parts, so that one more delivery is due.
    awaits_second_part: bool,
    /// Whether the message's connection lasts only while it has messages.
    has_temporary_connection: bool,
    record: Option<RecordId>,
}

impl Transfer {
    fn new(
        purpose: Purpose,
        job: JobId,
        connection: ConnectionId,
        record: Option<RecordId>,
    ) -> Self {
        Self {
            purpose,
            job,
            connection,
            after_relay: None,
            awaits_second_part: false,
            has_temporary_connection: false,
            record,
        }
    }
}

/// Makes an `Engine` of a network that only knows connections and messages.
pub(super) struct MessageEngine<'a, N> {
    fabric: &'a Fabric<'a>,
    network: N,
    connections: GroupConnections<'a>,
    plans: TiVec<PlanId, Rc<Prepared>>,
    operations: Arena<OperationId, Operation>,
    transfers: Arena<TransferId, Transfer>,
    /// The connection of each flow, if they are all the traffic and were opened beforehand.
    flow_connections: Vec<ConnectionId>,
    notices: VecDeque<Notice>,
    records: Records,
    /// There is none if no link loses packets at random.
    expected: Option<Expected>,
}

impl<'a, N: Network> MessageEngine<'a, N> {
    pub(super) fn new(fabric: &'a Fabric<'a>, network: N, records_messages: bool) -> Self {
        let mut impairments = fabric.scenario.impairments.iter();
        let is_lossy = impairments.any(|impairment| impairment.packet_loss() > 0.0);
        Self {
            fabric,
            network,
            expected: is_lossy.then(Expected::default),
            connections: GroupConnections::new(&fabric.topology),
            plans: TiVec::new(),
            operations: Arena::default(),
            transfers: Arena::default(),
            flow_connections: Vec::new(),
            notices: VecDeque::new(),
            records: Records::new(records_messages),
        }
    }

    /// Counts what a message is likely to lose. No other may follow it if it `is_last`.
    #[inline]
    fn expect_losses(&mut self, connection: ConnectionId, bytes: u64, is_last: bool) {
        if let Some(expected) = &mut self.expected {
            let loss = self.network.loss_of(connection);
            expected.add_message(&self.fabric.scenario.transport, bytes, loss, is_last);
        }
    }

    fn check_work(&self, plan: &Plan) -> Result<()> {
        let is_tree = plan.choice.is_tree(plan.call.op);
        let mut chunks = ChunkCount::default();
        for stream in &plan.schedule.streams {
            let bytes = plan.schedule.piece(stream, 0).span.len;
            let largest = self.network.largest_unit(stream.shape, is_tree);
            chunks.add(stream.count, bytes, largest);
        }
        chunks.check()?;
        budget::check_memory(plan)
    }

    /// Opens a connection between a flow's GPUs, through their own NICs.
    fn connect_flow(&mut self, flow: &Flow) -> Result<ConnectionId> {
        let ends = self
            .fabric
            .topology
            .flow_ends([flow.from, flow.to], flow.number)?;
        self.network.connect(Request {
            ends,
            name: ConnectionName::of_flow(flow),
            opening: flow.key,
            allowance: Allowance::PLAIN,
        })
    }

    #[inline]
    fn take_delivery(&mut self, id: TransferId) -> Result<()> {
        let transfer = &mut self.transfers[id];
        if let Some(next_connection) = transfer.after_relay.take() {
            let (connection, message) = *next_connection;
            self.network.send(connection, message);
            return Ok(());
        }
        if std::mem::take(&mut transfer.awaits_second_part) {
            return Ok(());
        }
        let transfer = self.transfers.remove(id);
        if matches!(transfer.purpose, Purpose::Flow(_)) {
            self.network.close(transfer.connection);
        } else if transfer.has_temporary_connection {
            self.connections
                .release(&mut self.network, transfer.connection);
        }
        if let Some(record) = transfer.record {
            let resent_packets = self.network.take_resends(transfer.connection);
            self.records
                .note_delivered(record, self.network.now(), resent_packets)?;
        }
        match transfer.purpose {
            Purpose::Stream {
                operation,
                stream,
                to,
            } => self.continue_after(operation, stream, to)?,
            Purpose::Flow(token) => {
                self.notices
                    .push_back(Notice::Signal(token, Signal::Arrived));
            }
        }
        Ok(())
    }
}

impl<N: Network> Engine for MessageEngine<'_, N> {
    fn now(&self) -> Instant {
        self.network.now()
    }

    fn set_timer(&mut self, at: Instant, token: Token) {
        debug_assert!(at >= self.now());
        self.network.set_timer(at, Timer::Job(token));
    }

    fn prepare(&mut self, plan: Plan) -> Result<PlanId> {
        self.check_work(&plan)?;
        let topology = &self.fabric.topology;
        let mut path = Vec::with_capacity(plan.schedule.streams.len());
        for stream in &plan.schedule.streams {
            let Some(to) = stream.fixed_receiver() else {
                path.push(None);
                continue;
            };
            let lane = stream.lane;
            let way = plan
                .layout
                .actors_way(topology, &plan.schedule, [stream.from, to], lane);
            path.push(Some(self.connections.lasting(
                &mut self.network,
                &plan,
                way,
                lane,
            )?));
        }
        Ok(self
            .plans
            .push_and_get_key(Rc::new(Prepared::new(self.fabric, plan, path))))
    }

    fn promise_no_other_plans(&mut self) {
        // A stream to everyone opens its connections as it goes.
        let mut path = self.plans.iter().flat_map(|prepared| &prepared.path);
        if path.all(Option::is_some) {
            self.network.promise_no_other_connections();
        }
    }

    fn launch(&mut self, plan: PlanId, key: Key, token: Token) -> Result<OperationId> {
        let prepared = Rc::clone(&self.plans[plan]);
        Ok(self.operations.insert(Operation::new(prepared, key, token)))
    }

    fn enter(&mut self, operation: OperationId, member: u32) -> Result<()> {
        let lead = self.operations[operation]
            .prepared
            .plan
            .choice
            .software
            .lead;
        if lead == Duration::ZERO {
            return self.start_member(operation, member);
        }
        self.operations[operation].timers += 1;
        self.network
            .set_timer(self.now() + lead, Timer::Lead { operation, member });
        Ok(())
    }

    fn prepare_flows(&mut self, flows: &[Flow], is_all_traffic: bool) -> Result<()> {
        if is_all_traffic && self.network.gains_from_knowing_connections() {
            for flow in flows {
                let connection = self.connect_flow(flow)?;
                self.flow_connections.push(connection);
            }
            self.network.promise_no_other_connections();
        }
        let mut chunks = ChunkCount::default();
        for flow in flows {
            let connection = self.flow_connections.get(flow.number as usize);
            let is_contended = connection.is_some_and(|&id| !self.network.is_never_contended(id));
            let largest = self.network.largest_unit(StreamShape::Single, is_contended);
            chunks.add(1, flow.bytes, largest);
        }
        chunks.check()
    }

    fn start_flow(&mut self, flow: Flow, token: Token) -> Result<()> {
        let connection = match self.flow_connections.get(flow.number as usize) {
            Some(&connection) => connection,
            None => self.connect_flow(&flow)?,
        };
        let now = self.now();
        let record = self
            .records
            .note_sent(|| MessageRecord::of_flow(&flow, now..now));
        let transfer = Transfer::new(Purpose::Flow(token), flow.job, connection, record);
        let transfer = self.transfers.insert(transfer);
        let topology = &self.fabric.topology;
        let is_outer = topology
            .flow_ends([flow.from, flow.to], flow.number)?
            .nics
            .is_some();
        let message = Outgoing {
            bytes: flow.bytes,
            transfer_bytes: flow.bytes,
            shape: StreamShape::Single,
            delay: self.fabric.nic_latency(is_outer),
            pause: Duration::ZERO,
            key: keys::message_of_flow(&flow),
            transfer,
        };
        self.expect_losses(connection, flow.bytes, true);
        self.network.send(connection, message);
        Ok(())
    }

    fn advance(&mut self) -> Result<Notice> {
        loop {
            if let Some(notice) = self.notices.pop_front() {
                return Ok(notice);
            }
            match self.network.advance()? {
                Some(Report::Delivered(transfer)) => self.take_delivery(transfer)?,
                Some(Report::Timer(Timer::Lead { operation, member })) => {
                    self.operations[operation].timers -= 1;
                    self.start_member(operation, member)?;
                }
                Some(Report::Timer(Timer::Spacing { operation, stream })) => {
                    self.send_held_back(operation, stream)?;
                }
                Some(Report::Timer(Timer::Job(token))) => {
                    return Ok(Notice::Signal(token, Signal::Timer));
                }
                Some(Report::Tick) => return Ok(Notice::Tick),
                None => return Ok(Notice::Stuck),
            }
        }
    }

    fn progress_of(&self, operation: OperationId) -> f64 {
        self.operations[operation].progress(self.delivered_bytes())
    }

    fn delivered_bytes(&self) -> u64 {
        self.network.delivered_bytes()
    }

    fn sample_queues(&mut self, every: Duration) {
        self.network.sample_queues(every);
    }

    fn is_stalled_for_good(&self) -> bool {
        self.network.is_stalled_for_good()
    }

    fn timeout_awaited_by(&mut self, is_chosen: &dyn Fn(JobId) -> bool) -> Option<Instant> {
        let mut operations = self.operations.iter();
        if operations
            .any(|(_, operation)| operation.timers > 0 && is_chosen(operation.prepared.plan.job))
        {
            return None;
        }
        let mut earliest = None;
        for (_, transfer) in self
            .transfers
            .iter()
            .filter(|(_, transfer)| is_chosen(transfer.job))
        {
            let deadline = self.network.awaited_timeout(transfer.connection)?;
            earliest = Some(deadline.min(earliest.unwrap_or(deadline)));
        }
        earliest
    }

    fn waits(&self) -> Vec<String> {
        self.network.waits()
    }

    fn finish(self: Box<Self>, is_cut_short: bool) -> Result<Traffic> {
        let mut traffic = self.network.finish(is_cut_short)?;
        traffic.expected = self.expected.unwrap_or_default();
        traffic.messages = self.records.finish(is_cut_short);
        Ok(traffic)
    }
}
