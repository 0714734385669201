//! The releases of NCCL from which a behaviour holds. Each was read from that release's source.

use crate::scenario::NcclVersion;

pub(super) const NVLS: NcclVersion = NcclVersion::two(17, 0);
pub(super) const NVLS_TREE: NcclVersion = NcclVersion::two(18, 0);
/// Fast rings between nodes run four times, and not twice.
pub(super) const FOUR_COPIES: NcclVersion = NcclVersion::two(18, 0);
/// The four copies of `FOUR_COPIES` apply only below 16 channels.
pub(super) const FEWER_COPIES: NcclVersion = NcclVersion::two(20, 0);
/// A Simple tree keeps whole slots as its chunks.
pub(super) const FULL_TREE_CHUNKS: NcclVersion = NcclVersion::two(20, 0);
/// A send gets fewer channels in a large job, and one for each of its GPU's NICs.
pub(super) const SEND_CHANNELS_BY_SIZE: NcclVersion = NcclVersion::two(20, 0);
/// NVLS has up to 32 heads, and not 8.
pub(super) const WIDE_NVLS: NcclVersion = NcclVersion::two(21, 0);
pub(super) const PAT: NcclVersion = NcclVersion::two(23, 0);
/// A call that `NCCL_ALGO` and `NCCL_PROTO` leave no method for fails, and does not take a ring.
pub(super) const NO_FALLBACK: NcclVersion = NcclVersion::two(24, 0);
/// There are up to 64 channels, and not 32.
pub(super) const MORE_CHANNELS: NcclVersion = NcclVersion::two(25, 0);
/// The search gives an 800 Gb/s NIC one ring on Blackwell.
pub(super) const FAST_RINGS: NcclVersion = NcclVersion::two(27, 6);
/// The tuner has today's rule for NVLS, and Blackwell has tree ceilings of its own.
pub(super) const RETUNED: NcclVersion = NcclVersion::two(28, 0);
/// The tuner lowers Blackwell's LL128 ceiling for rings on two nodes.
pub(super) const TWO_NODE_LL128: NcclVersion = NcclVersion::two(28, 7);
/// A send gets channels by the NIC's rate, and Grace hosts double its chunk. The tuner lowers all of
/// Blackwell's LL128 ceilings for rings, and expects less of its NVLS tree at middle sizes.
pub(super) const SEND_CHANNELS_BY_RATE: NcclVersion = NcclVersion::two(29, 0);
/// The tuner raises Blackwell's LL128 ceilings for rings to today's.
pub(super) const TODAYS_LL128: NcclVersion = NcclVersion::two(29, 7);
/// Blackwell's NVLS tree has a higher ceiling, and channels and chunks by the NIC's rate.
pub(super) const TUNED_NVLS_TREE: NcclVersion = NcclVersion::two(30, 0);
