use super::*;
use proptest::prelude::*;

#[test]
fn spellings_mean_what_they_say() {
    for text in [
        "400Gbps",
        "400 Gb/s",
        "400 Gbit/s",
        "400 gbit/s",
        "50GB/s",
        "50 GBps",
        "0.4Tbps",
    ] {
        assert_eq!(text.parse(), Ok(Rate(50e9)), "{text}");
    }
    assert_eq!("gen3".parse(), Ok(Rate(15.75e9)));
    for text in [
        "1GiB",
        "1G",
        "1g",
        "1024 MiB",
        "1073741824",
        "1_073_741_824 bytes",
    ] {
        assert_eq!(text.parse(), Ok(Bytes(1 << 30)), "{text}");
    }
    assert_eq!("14GB".parse(), Ok(Bytes(14_000_000_000)));
    for text in ["20us", "20 µs", "20μs", "0.02ms", "2e4ns"] {
        assert_eq!(text.parse(), Ok(Duration(20_000_000)), "{text}");
    }
    assert_eq!("0".parse(), Ok(Duration::ZERO));
    assert_eq!("0.1%".parse(), Ok(Share(1e-3)));
    assert_eq!("3:2".parse(), Ok(Ratio(1.5)));
}

#[test]
fn ambiguous_spellings_are_refused() {
    for text in [
        "200", "200 gb/s", "200gbps", "200G", "200 GBPS", "0Gbps", "gen9", "fast", "200GB",
    ] {
        assert!(text.parse::<Rate>().is_err(), "{text}");
    }
    for text in ["1,024 MiB", "1Gb", "1gb", "1e30", "-4", "1.5", "2 EB"] {
        assert!(text.parse::<Bytes>().is_err(), "{text}");
    }
    for text in ["20", "-1us", "5m", "101d", "NaN"] {
        assert!(text.parse::<Duration>().is_err(), "{text}");
    }
    assert!("150%".parse::<Share>().is_err());
    assert!("0".parse::<Ratio>().is_err());
    assert!("1:0".parse::<Ratio>().is_err());
}

#[test]
fn a_replaced_byte_is_no_part_of_a_quantity() {
    let replaced = |text: &str| text.replace('?', "\u{fffd}");
    for text in ["2?s", "2 ?s", "2?us", "2us?", "?1us"] {
        assert!(replaced(text).parse::<Duration>().is_err(), "{text}");
    }
    assert!(replaced("400?Gb/s").parse::<Rate>().is_err());
    assert!(replaced("1?GiB").parse::<Bytes>().is_err());
    assert!(replaced("0.1?%").parse::<Share>().is_err());
    assert!(replaced("3?:?2").parse::<Ratio>().is_err());
}

#[test]
fn time_saturates() {
    assert_eq!(Duration(u64::MAX) + Duration(1), Duration(u64::MAX));
    assert_eq!(Duration(1).saturating_sub(Duration(2)), Duration::ZERO);
    assert!(Duration::from_seconds(1e30) > Duration::LIMIT);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "is longer than")]
fn a_negative_duration_is_a_bug() {
    let _ = Duration(1) - Duration(2);
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn what_is_written_reads_back(
        whole in 1..1u64 << 50,
        share in 0.0..1.0f64,
        rate in 1.0..1e15f64,
    ) {
        prop_assert_eq!(Bytes(whole).spelling().parse(), Ok(Bytes(whole)));
        prop_assert_eq!(Duration(whole).spelling().parse(), Ok(Duration(whole)));
        prop_assert_eq!(Share(share).spelling().parse(), Ok(Share(share)));
        prop_assert_eq!(Rate(rate).spelling().parse(), Ok(Rate(rate)));
    }
}
