//! Spans as Prometheus would be given them.

use super::*;
use metrics_exporter_prometheus::PrometheusBuilder;

#[test]
fn each_name_has_a_histogram_up_to_a_limit_and_stays_text() -> Outcome {
    let (gpu, profiler) = (gpu(), Profiler::new());
    let (page, track) =
        (PrometheusBuilder::new().install_recorder()?, profiler.track("a", &gpu.a)?);
    let export = profiler.export_metrics()?;
    for _ in 0..2 {
        let _scope = track.scope("layer 5")?;
        gpu.kernels.spin(&gpu.a, SHORT)?;
    }
    drop(profiler.host_scope("a\"} 1\nforged 2"));
    (0..4100).for_each(|index| drop(profiler.host_scope(index.to_string())));
    let mut unended = None;
    support::make_current(&gpu.ctx)?;
    Graph::capture(&gpu.a, || track.scope("dropped").map(|scope| unended = Some(scope)))?;
    drop(unended);
    profiler.wait_for_stream_scopes(LONG)?;
    profiler.collect()?;
    assert_eq!(export.missed(), 1);
    drop(export);

    let page = page.render();
    let value = |series: &str| -> f64 {
        page.lines()
            .find_map(|line| line.strip_prefix(series))
            .expect(series)
            .trim()
            .parse()
            .unwrap()
    };
    assert_eq!(value(r#"cuda_event_span_seconds_count{name="layer 5",on="device"}"#), 2.0);
    assert!(value(r#"cuda_event_span_seconds_sum{name="layer 5",on="device"}"#) >= 0.01);
    assert_eq!(value(r#"cuda_event_span_seconds_count{name="a\"} 1\nforged 2",on="host"}"#), 1.0);
    assert_eq!(value("cuda_event_unlabelled_spans_total"), 5.0);
    assert_eq!(value("cuda_event_dropped_spans_total"), 1.0);
    Ok(())
}
