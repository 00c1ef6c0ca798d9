//! What `benchmark` and `compare` return.

use cuda_event::benchmark_types;
use pyo3::prelude::*;

/// What `benchmark` found, in seconds for one call. `str` sums it up.
#[pyclass(frozen, module = "cuda_event")]
pub struct Measurement(pub cuda_event::Measurement);

#[pymethods]
impl Measurement {
    /// The median device time, with a cold L2 cache if `is_cold`.
    #[getter]
    fn median(&self) -> f64 {
        self.0.median().as_secs_f64()
    }

    /// Whether the L2 cache was emptied before each call.
    #[getter]
    fn is_cold(&self) -> bool {
        self.0.is_cold()
    }

    /// The median device time when each call finds the cache as the last one left it.
    #[getter]
    fn warm_median(&self) -> f64 {
        self.0.warm_median().as_secs_f64()
    }

    /// Each sample's device time, from the shortest. A sample is the mean of a batch of calls.
    #[getter]
    fn device_times(&self) -> Vec<f64> {
        self.0.device_times().map(|time| time.as_secs_f64()).collect()
    }

    /// The standard deviation of the samples, as a share of their mean.
    #[getter]
    fn noise(&self) -> f64 {
        self.0.noise()
    }

    /// The median time that the host spent in the function.
    #[getter]
    fn host_time(&self) -> f64 {
        self.0.host_time().as_secs_f64()
    }

    /// "Held" or "Graph" if the host's delays are left out, or "Unheld" if the function waits for
    /// the device.
    #[getter]
    fn method(&self) -> String {
        format!("{:?}", self.0.method())
    }

    /// The reasons to doubt the figures. Each was also issued as a `RuntimeWarning`.
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(ToString::to_string).collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// What `compare` found. `str` sums it up.
#[pyclass(frozen, module = "cuda_event")]
pub struct Comparison(pub benchmark_types::Comparison);

#[pymethods]
impl Comparison {
    /// One measurement for each function.
    #[getter]
    fn measurements(&self) -> Vec<Measurement> {
        self.0.measurements().iter().cloned().map(Measurement).collect()
    }

    /// The time of each function after the first, over the first's.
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
    /// The best estimate. Below 1 is faster.
    #[getter]
    fn estimate(&self) -> f64 {
        self.0.estimate()
    }

    /// The 99% confidence interval.
    #[getter]
    fn interval(&self) -> (f64, f64) {
        self.0.interval()
    }

    /// "Faster", "Slower" or "NoDifferenceFound".
    #[getter]
    fn verdict(&self) -> String {
        format!("{:?}", self.0.verdict())
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
