//! What timing needs of OpenCL.

mod hold;

pub(crate) use hold::Hold;
