//! The kinds of number that a scenario's key can hold, and how each is read, written and shown.

use super::search::Range;
use crate::units::{Bytes, Count, Distance, Duration, Flops, Rate, Ratio, Share, significant};

#[derive(Clone, Copy)]
pub(super) struct Quantity {
    pub(super) parse: fn(&str) -> Option<f64>,
    /// What follows the number when a key is set to it.
    unit: &'static str,
    pub(super) show: fn(f64) -> String,
    /// The values to search, with `worst` in the direction that usually hurts.
    pub(super) range: Range,
    /// What an unset key of this kind amounts to, if anything.
    pub(super) unset: Option<Unset>,
}

#[derive(Clone, Copy)]
pub(super) struct Unset {
    pub(super) value: f64,
    /// A spelling of the value that no other kind accepts.
    pub(super) text: &'static str,
}

impl Quantity {
    /// Writes a value in full, as `--set` would take it.
    pub(super) fn text(&self, value: f64) -> String {
        format!("{value}{}", self.unit)
    }
}

/// The kinds that a key may hold, in the order in which it is tested for them.
pub(super) fn candidates(key: &str) -> Vec<Quantity> {
    if key.ends_with("bit_error_rate") {
        vec![BIT_ERROR_RATE]
    } else {
        QUANTITIES.to_vec()
    }
}

const BIT_ERROR_RATE: Quantity = Quantity {
    show: |rate| {
        if rate == 0.0 {
            "0".to_owned()
        } else {
            format!("{rate:.1e}")
        }
    },
    range: Range {
        best: 0.0,
        worst: 1e-4,
        small: 1e-12,
        is_whole: false,
    },
    ..NUMBER
};

const QUANTITIES: [Quantity; 10] = [
    INTEGER, DURATION, DISTANCE, RATE, FLOPS, SHARE, RATIO, BYTES, COUNT, NUMBER,
];

const INTEGER: Quantity = Quantity {
    parse: |text| text.parse::<u32>().ok().map(f64::from),
    range: Range {
        best: 0.0,
        worst: 65_536.0,
        small: 1.0,
        is_whole: true,
    },
    ..NUMBER
};

const DURATION: Quantity = Quantity {
    parse: |text| Some(text.parse::<Duration>().ok()?.seconds()),
    unit: "s",
    show: Duration::readable,
    range: Range {
        best: 0.0,
        worst: 3600.0,
        small: 1e-6,
        is_whole: false,
    },
    unset: Some(Unset {
        value: 0.0,
        text: "0s",
    }),
};

const DISTANCE: Quantity = Quantity {
    parse: |text| Some(parse_with_suffix::<Distance>(text, "m")?.0),
    unit: "m",
    show: |metres| Distance(metres).to_string(),
    range: Range {
        best: 0.0,
        worst: Distance::LIMIT.0,
        small: 1000.0,
        is_whole: false,
    },
    unset: Some(Unset {
        value: 0.0,
        text: "0km",
    }),
};

pub(super) const RATE: Quantity = Quantity {
    parse: |text| Some(text.parse::<Rate>().ok()?.0),
    unit: "B/s",
    show: |rate| Rate(rate).in_bits(),
    range: Range {
        best: 1e15,
        worst: 125e3,
        small: 125e3,
        is_whole: false,
    },
    unset: None,
};

const FLOPS: Quantity = Quantity {
    parse: |text| Some(text.parse::<Flops>().ok()?.0),
    unit: "FLOP/s",
    show: |rate| Flops(rate).to_string(),
    range: Range {
        best: 1e20,
        worst: 1e9,
        small: 1e9,
        is_whole: false,
    },
    unset: None,
};

const SHARE: Quantity = Quantity {
    parse: |text| Some(parse_with_suffix::<Share>(text, "%")?.0),
    unit: "",
    show: |share| Share(share).to_string(),
    range: Range {
        best: 0.0,
        worst: 1.0,
        small: 1e-6,
        is_whole: false,
    },
    unset: Some(Unset {
        value: 0.0,
        text: "0%",
    }),
};

const RATIO: Quantity = Quantity {
    parse: |text| Some(parse_with_suffix::<Ratio>(text, ":1")?.0),
    unit: ":1",
    show: |ratio| Ratio(ratio).to_string(),
    range: Range {
        best: 1.0,
        worst: 1024.0,
        small: 1.0,
        is_whole: false,
    },
    unset: Some(Unset {
        value: 1.0,
        text: "1:1",
    }),
};

const BYTES: Quantity = Quantity {
    parse: |text| Some(parse_with_suffix::<Bytes>(text, "B")?.0 as f64),
    show: Bytes::readable,
    range: Range {
        best: 0.0,
        worst: 1e12,
        small: 1.0,
        is_whole: true,
    },
    ..NUMBER
};

const COUNT: Quantity = Quantity {
    parse: |text| Some(text.parse::<Count>().ok()?.0),
    show: |count| Count(count).to_string(),
    range: Range {
        best: 1.0,
        worst: 1e14,
        small: 1.0,
        is_whole: true,
    },
    ..NUMBER
};

const NUMBER: Quantity = Quantity {
    parse: |text| text.parse().ok(),
    unit: "",
    show: |number| significant(number, 4),
    range: Range {
        best: 0.0,
        worst: 1e6,
        small: 0.01,
        is_whole: false,
    },
    unset: None,
};

/// Some kinds also accept a bare number, so only their suffix shows that a text is of that kind.
fn parse_with_suffix<T: std::str::FromStr>(text: &str, suffix: &str) -> Option<T> {
    if !text.ends_with(suffix) {
        return None;
    }
    text.parse().ok()
}
