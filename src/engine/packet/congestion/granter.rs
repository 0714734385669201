//! The receiver's side of RCCC: it deals credit out round robin, just under its own rate.

use crate::engine::packet::connection::ReceiverId;
use crate::engine::packet::header::{Content, Data};
use crate::event::{Key, Purpose, Random, id_type};
use crate::fabric::Fabric;
use crate::scenario::CongestionControl;
use crate::topology::DeviceId;
use crate::units::{Duration, Instant, Rate};
use rand::RngExt;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

const GRANT_BYTES: u64 = 16_384;
const RATE_SHARE: f64 = 0.99;

id_type! {
    pub(crate) struct GranterId;
}

/// What a receiver knows of one sender. Bytes count from the connection's start.
pub(crate) struct Account {
    pub(crate) granter: GranterId,
    granted: u64,
    requested: u64,
    is_active: bool,
    is_idle: bool,
}

impl Account {
    pub(crate) fn granted(&self) -> u64 {
        self.granted
    }

    /// Whether the account waits in either of its granter's lists.
    pub(crate) fn is_listed(&self) -> bool {
        self.is_active || self.is_idle
    }

    fn owed(&self) -> u64 {
        self.requested.saturating_sub(self.granted)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Grantee {
    pub(crate) receiver: ReceiverId,
    is_active: bool,
}

pub(crate) struct Granter {
    rate: Rate,
    /// A sender that is owed nothing gets up to this much ahead, while no other is owed any.
    most_ahead: u64,
    active: VecDeque<ReceiverId>,
    idle: VecDeque<ReceiverId>,
    is_running: bool,
    throttle: Option<Throttle>,
}

impl Granter {
    pub(crate) fn hear(
        &mut self,
        now: Instant,
        id: ReceiverId,
        account: &mut Account,
        data: &Data,
    ) {
        if let Some(throttle) = &mut self.throttle {
            throttle.hear(now, data);
        }
        let asks_more = data.request > account.requested;
        account.requested = account.requested.max(data.request);
        if (asks_more || data.content != Content::Payload) && !account.is_active {
            account.is_active = true;
            self.active.push_back(id);
        }
    }

    /// Returns whether it was at rest and now has work, and so needs an event.
    pub(crate) fn start(&mut self) -> bool {
        let starts = !self.is_running && !self.active.is_empty();
        self.is_running |= starts;
        starts
    }

    /// The next receiver to serve. The granter goes idle if there is none.
    pub(crate) fn next_turn(&mut self) -> Option<Grantee> {
        let is_active = !self.active.is_empty();
        let receiver = self.active.pop_front().or_else(|| self.idle.pop_front());
        self.is_running = receiver.is_some();
        Some(Grantee {
            receiver: receiver?,
            is_active,
        })
    }

    /// Grants a sender its due, and returns the time until the next grant.
    pub(crate) fn serve(
        &mut self,
        turn: Grantee,
        account: &mut Account,
        has_ended: bool,
    ) -> Duration {
        if turn.is_active {
            account.is_active = false;
        } else {
            account.is_idle = false;
        }
        if has_ended {
            return Duration::ZERO;
        }
        let bytes = match account.owed() {
            0 => GRANT_BYTES,
            owed => owed.min(GRANT_BYTES),
        };
        account.granted += bytes;
        if account.owed() > 0 && !account.is_active {
            account.is_active = true;
            self.active.push_back(turn.receiver);
        } else if !account.is_listed() && account.granted < account.requested + self.most_ahead {
            account.is_idle = true;
            self.idle.push_back(turn.receiver);
        }
        let share = self
            .throttle
            .as_ref()
            .map_or(1.0, |throttle| throttle.share);
        Duration::from_seconds(bytes as f64 / (self.rate.0 * RATE_SHARE * share))
    }
}

/// On an oversubscribed fabric, credits at the receiver's rate would flood the uplinks. So each
/// receiver slows its grants on marks and trims from there.
struct Throttle {
    share: f64,
    least_share: f64,
    round_trip: Duration,
    random: Random,
    update_at: Instant,
    /// The average share of packets that are marked.
    marking: f64,
    increases: i32,
    whole: f64,
    marked: f64,
    trimmed: f64,
    trimmed_early: f64,
}

impl Throttle {
    const PERIOD_ROUND_TRIPS: f64 = 1.5;
    const BEARABLE_MARKING: f64 = 0.3;
    const INCREASE: f64 = 0.01;

    fn new(oversubscription: f64, round_trip: Duration, key: Key) -> Self {
        Self {
            share: 1.0,
            least_share: (0.9 / oversubscription).max(0.01),
            round_trip,
            random: key.random(),
            update_at: Instant::START,
            marking: 0.0,
            increases: 0,
            whole: 0.0,
            marked: 0.0,
            trimmed: 0.0,
            trimmed_early: 0.0,
        }
    }

    fn hear(&mut self, now: Instant, data: &Data) {
        if now >= self.update_at {
            self.update();
            let round_trips = Self::PERIOD_ROUND_TRIPS * self.random.random_range(0.75..1.25);
            self.update_at = now + Duration::from_picos(self.round_trip.picos() * round_trips);
        }
        match data.content {
            Content::Payload => {
                self.whole += 1.0;
                self.marked += f64::from(data.is_marked);
            }
            Content::Trimmed | Content::TrimmedAtLastHop => {
                self.trimmed += 1.0;
                self.trimmed_early += f64::from(data.content == Content::Trimmed);
            }
            Content::Request => {}
        }
    }

    fn update(&mut self) {
        self.marking = (self.marking + self.marked / self.whole.max(1.0)) / 2.0;
        let excess = (self.marking - Self::BEARABLE_MARKING).max(0.0);
        if self.trimmed_early > 0.0 || excess > 0.0 {
            self.share -= self.trimmed_early / (self.whole + self.trimmed).max(1.0);
            self.share *= 1.0 - excess / 2.0;
            self.increases = 0;
        } else {
            let doublings = if self.marked > 0.0 { 0 } else { self.increases };
            self.share += Self::INCREASE * 2f64.powi(doublings);
            self.increases = self.increases.saturating_add(1);
        }
        self.share = self.share.clamp(self.least_share, 1.0);
        self.whole = 0.0;
        self.marked = 0.0;
        self.trimmed = 0.0;
        self.trimmed_early = 0.0;
    }
}

/// The granter of each of a partition's receivers that has had a connection.
#[derive(Default)]
pub(crate) struct Granters {
    all: Vec<Granter>,
    /// A NIC has one. A switch that sums has one for each sender, as it has a link for each.
    by_receiver: FxHashMap<(DeviceId, Option<DeviceId>), GranterId>,
}

impl Granters {
    /// The account of a new connection over the fabric, if the transport has receiver credits.
    pub(crate) fn open(
        &mut self,
        fabric: &Fabric<'_>,
        [sender, receiver]: [DeviceId; 2],
        run: Key,
    ) -> Option<Account> {
        if fabric.scenario.transport.congestion_control != CongestionControl::Rccc {
            return None;
        }
        let is_switch = fabric.topology.graph[receiver].node.is_none();
        let name = (receiver, is_switch.then_some(sender));
        let granter = *self.by_receiver.entry(name).or_insert_with(|| {
            let rate = fabric.line_rate(receiver, sender);
            let tiers = &fabric.scenario.fabric;
            let oversubscription = tiers.oversubscription(0) * tiers.oversubscription(1);
            let key = run
                .purpose(Purpose::Marking)
                .with_pair(1, receiver.index() as u32);
            let round_trip = fabric.ultra_ethernet.round_trip;
            self.all.push(Granter {
                rate,
                most_ahead: fabric.ultra_ethernet.largest_window(rate) as u64,
                active: VecDeque::new(),
                idle: VecDeque::new(),
                is_running: false,
                throttle: (oversubscription > 1.0)
                    .then(|| Throttle::new(oversubscription, round_trip, key)),
            });
            GranterId::from(self.all.len() - 1)
        });
        Some(Account {
            granter,
            granted: 0,
            requested: 0,
            is_active: false,
            is_idle: false,
        })
    }
}

impl Index<GranterId> for Granters {
    type Output = Granter;

    fn index(&self, id: GranterId) -> &Granter {
        &self.all[usize::from(id)]
    }
}

impl IndexMut<GranterId> for Granters {
    fn index_mut(&mut self, id: GranterId) -> &mut Granter {
        &mut self.all[usize::from(id)]
    }
}
