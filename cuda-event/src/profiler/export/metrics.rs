//! Spans as histograms of the `metrics` crate.

use crate::profiler::model::{MAX_NAMES, Span};
use metrics::{SharedString, Unit};
use std::collections::HashSet;
use std::sync::Arc;

const SECONDS: &str = "cuda_event_span_seconds";
const UNLABELLED: &str = "cuda_event_unlabelled_spans_total";
const DROPPED: &str = "cuda_event_dropped_spans_total";

/// Returns a hook that records spans with the global recorder.
///
/// It keeps no handle, since an exporter may forget an idle metric, and never read that one again.
pub(crate) fn hook() -> impl FnMut(&[Span], u64) + Send + 'static {
    metrics::describe_histogram!(SECONDS, Unit::Seconds, "How long each scope took");
    metrics::describe_counter!(UNLABELLED, "Spans whose names were past the limit");
    metrics::describe_counter!(DROPPED, "Scopes that gave no span, after a limit or an error");
    let mut on_device = HashSet::new();
    let mut on_host = HashSet::new();
    let mut counted = 0;
    move |spans, missed| {
        metrics::counter!(DROPPED).increment(missed - std::mem::replace(&mut counted, missed));
        for span in spans {
            match span.track() {
                Some(_) => record(&mut on_device, "device", span),
                None => record(&mut on_host, "host", span),
            }
        }
    }
}

fn record(names: &mut HashSet<Arc<str>>, on: &'static str, span: &Span) {
    if !names.contains(span.name()) && names.len() < MAX_NAMES {
        names.insert(span.name().into());
    }
    // As a label's value a name can be any text, which the exporter escapes.
    match names.get(span.name()).cloned().map(SharedString::from) {
        Some(name) => {
            metrics::histogram!(SECONDS, "name" => name, "on" => on).record(span.duration())
        }
        None => metrics::counter!(UNLABELLED).increment(1),
    }
}

#[test]
fn spans_are_still_exported_after_the_exporter_has_forgotten_an_idle_metric() {
    use metrics_exporter_prometheus::PrometheusBuilder;
    use std::time::Duration;

    let idle = Some(Duration::from_millis(10));
    let all = metrics_util::MetricKindMask::ALL;
    let recorder = PrometheusBuilder::new().idle_timeout(all, idle).build_recorder();
    let is_exported = || recorder.handle().render().contains(r#"name="step""#);
    let span = Span::for_test("step");
    metrics::with_local_recorder(&recorder, || {
        let mut hook = hook();
        for _ in 0..2 {
            hook(std::slice::from_ref(&span), 0);
            assert!(is_exported());
            std::thread::sleep(Duration::from_millis(50));
            assert!(!is_exported());
        }
    });
}
