//! Fuzzes the parser that the variable `PARSER` names.
#![no_main]

use fabricsim::fuzzing;
use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8]) -> Option<()>> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("cluster") => fuzzing::cluster,
    Ok("delays") => fuzzing::delays,
    Ok("launch") => fuzzing::launch,
    Ok("log") => fuzzing::log,
    Ok("matrix") => fuzzing::matrix,
    Ok("schedule") => fuzzing::schedule,
    Ok("sizes") => fuzzing::sizes,
    Ok("model") => fuzzing::model,
    Ok("profile") => fuzzing::profile,
    Ok("trace") => fuzzing::trace,
    Ok("scenario") => fuzzing::scenario,
    _ => panic!("set PARSER to cluster, delays, launch, log, matrix, model, profile, schedule, sizes, trace or scenario"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    PARSER(bytes);
});
