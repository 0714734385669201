//! The colours of all figures, in the reports and on the web page.

use plotters::style::{Color, RGBAColor};
use serde::{Serialize, Serializer};

/// Blue, red, green, purple, orange and so on: Okabe and Ito's colours, which colour-blind readers
/// tell apart.
const PALETTE: [u32; 8] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0xb8ab00,
];
/// The colours of a load of 0, a half and 1.
const HEAT: [u32; 3] = [0x74add1, 0xf0be3c, 0xbe1e2d];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Colour(pub(super) RGBAColor);

impl Colour {
    pub(crate) const INK: Self = Self::hex(0x222222);
    pub(crate) const PAPER: Self = Self::hex(0xffffff);
    pub(crate) const GREY: Self = Self::hex(0x8a8f98);
    pub(crate) const FAINT: Self = Self::hex(0xe4e6ea);
    /// For text on a colour of the palette. Unlike `PAPER`, it stays light on a dark page.
    #[cfg(feature = "cli")]
    pub(super) const ON_COLOUR: Self = Self::hex(0xfefefe);

    const fn hex(rgb: u32) -> Self {
        Self(RGBAColor(
            (rgb >> 16) as u8,
            (rgb >> 8) as u8,
            rgb as u8,
            1.0,
        ))
    }

    pub(crate) fn nth(index: usize) -> Self {
        Self::hex(PALETTE[index % PALETTE.len()])
    }

    /// A colour that goes from blue at 0 through yellow to red at 1.
    pub(crate) fn heat(share: f64) -> Self {
        let [cool, warm, hot] = HEAT.map(Self::hex);
        let position = 2.0 * share.clamp(0.0, 1.0);
        if position < 1.0 {
            cool.toward(warm, position)
        } else {
            warm.toward(hot, position - 1.0)
        }
    }

    fn toward(self, Self(to): Self, share: f64) -> Self {
        let mix =
            |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * share) as u8;
        let from = self.0;
        Self(RGBAColor(
            mix(from.0, to.0),
            mix(from.1, to.1),
            mix(from.2, to.2),
            1.0,
        ))
    }

    pub(crate) fn faded(self, opacity: f64) -> Self {
        Self(self.0.mix(opacity))
    }

    /// The colours for what the web page draws itself.
    #[cfg(feature = "cli")]
    pub(crate) fn table() -> serde_json::Value {
        serde_json::json!({
            "series": PALETTE.map(Self::hex),
            "ink": Self::INK,
            "paper": Self::PAPER,
            "faint": Self::FAINT,
        })
    }
}

/// As figures write it, such as `#0072B2`.
impl Serialize for Colour {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let RGBAColor(red, green, blue, _) = self.0;
        serializer.collect_str(&format_args!("#{red:02X}{green:02X}{blue:02X}"))
    }
}
