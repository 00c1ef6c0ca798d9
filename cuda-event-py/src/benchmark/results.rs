//! What `benchmark` and `compare` return.

use cuda_event::benchmark_types;
use pyo3::prelude::*;

/// What `benchmark` found, in seconds for one call.
#[pyclass(frozen, module = "cuda_event")]
pub struct Measurement(pub cuda_event::Measurement);

#[pymethods]
impl Measurement {
    #[getter]
    fn median(&self) -> f64 {
        self.0.median().as_secs_f64()
    }

    #[getter]
    fn is_cold(&self) -> bool {
        self.0.is_cold()
    }

    #[getter]
    fn warm_median(&self) -> f64 {
        self.0.warm_median().as_secs_f64()
    }

    #[getter]
    fn device_times(&self) -> Vec<f64> {
        self.0.device_times().map(|time| time.as_secs_f64()).collect()
    }

    #[getter]
    fn bytes_per_second(&self) -> Option<f64> {
        self.0.bytes_per_second()
    }

    #[getter]
    fn flops_per_second(&self) -> Option<f64> {
        self.0.flops_per_second()
    }

    #[getter]
    fn noise(&self) -> f64 {
        self.0.noise()
    }

    #[getter]
    fn host_time(&self) -> f64 {
        self.0.host_time().as_secs_f64()
    }

    #[getter]
    fn method(&self) -> &str {
        self.0.method().name()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(ToString::to_string).collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// What `compare` found.
#[pyclass(frozen, module = "cuda_event")]
pub struct Comparison(pub benchmark_types::Comparison);

#[pymethods]
impl Comparison {
    #[getter]
    fn measurements(&self) -> Vec<Measurement> {
        self.0.measurements().iter().cloned().map(Measurement).collect()
    }

    #[getter]
    fn ratios(&self) -> Vec<Ratio> {
        self.0.ratios().iter().copied().map(Ratio).collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// One function's time over another's.
#[pyclass(frozen, module = "cuda_event")]
pub struct Ratio(benchmark_types::Ratio);

#[pymethods]
impl Ratio {
    #[getter]
    fn estimate(&self) -> f64 {
        self.0.estimate()
    }

    #[getter]
    fn interval(&self) -> (f64, f64) {
        self.0.interval()
    }

    #[getter]
    fn verdict(&self) -> &str {
        self.0.verdict().name()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
