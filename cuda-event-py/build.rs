//! Tells the code whether it is built for free-threaded Python.

fn main() {
    pyo3_build_config::use_pyo3_cfgs();
}
