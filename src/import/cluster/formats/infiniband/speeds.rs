//! InfiniBand's link speeds.

use crate::import::source::{excerpt, pattern};
use crate::units::Rate;

/// Each speed's name, and one lane's signalling rate and data rate after line coding, in Gb/s.
const SPEEDS: [(&str, f64, f64); 9] = [
    ("SDR", 2.5, 2.0),
    ("DDR", 5.0, 4.0),
    ("QDR", 10.0, 8.0),
    ("FDR10", 10.3125, 10.0),
    ("FDR", 14.0625, 13.64),
    ("EDR", 25.78125, 25.0),
    ("HDR", 53.125, 50.0),
    ("NDR", 106.25, 100.0),
    ("XDR", 212.5, 200.0),
];
/// Some versions of iblinkinfo round the signalling rate.
const ROUNDING: f64 = 0.01;

/// The data rate of the width and speed in a text such as `lid 3 4xNDR`, if the text has them.
pub(super) fn from_name(text: &str) -> Result<Option<Rate>, String> {
    let Some(parts) = pattern!(r"(?i)\b([1-9]\d?)x\s?(\w+)").captures(text) else {
        return Ok(None);
    };
    match SPEEDS
        .iter()
        .find(|(name, ..)| name.eq_ignore_ascii_case(&parts[2]))
    {
        Some(&(_, _, data_rate)) => of_lanes(&parts[1], data_rate),
        None => Err(format!(
            "`{}` is not an InfiniBand speed; the speeds are SDR to XDR",
            excerpt(&parts[0])
        )),
    }
}

/// The data rate of `lanes` lanes at a signalling rate such as `53.125 Gbps`. A version of
/// iblinkinfo that is older than the link's speed prints `undefined`, which gives no rate.
pub(super) fn from_signalling(lanes: &str, speed: &str) -> Result<Option<Rate>, String> {
    if speed.starts_with("undefined") {
        return Ok(None);
    }
    if speed.contains("FDR10") {
        return from_name(&format!("{lanes}xFDR10"));
    }
    let gigabits = speed
        .strip_suffix("Gbps")
        .and_then(|number| number.trim().parse::<f64>().ok());
    let is_near = |rate: f64| gigabits.is_some_and(|given| (given / rate - 1.0).abs() < ROUNDING);
    match SPEEDS
        .iter()
        .find(|(_, signalling, _)| is_near(*signalling))
    {
        Some(&(_, _, data_rate)) => of_lanes(lanes, data_rate),
        None => Err(format!(
            "`{}` is not the rate of an InfiniBand lane; the rates are 2.5, 5, 10, 14.0625, \
             25.78125, 53.125, 106.25 and 212.5 Gbps",
            excerpt(speed)
        )),
    }
}

fn of_lanes(lanes: &str, gigabits_per_lane: f64) -> Result<Option<Rate>, String> {
    match lanes.parse::<u8>() {
        Ok(lanes @ 1..) => Ok(Some(Rate(
            (f64::from(lanes) * gigabits_per_lane * 1e9 / 8.0).round(),
        ))),
        _ => Err(format!(
            "`{lanes}X` is not a link width; the widths are 1X to 12X"
        )),
    }
}
