//! How reports and profiles word a kernel's name and a Python stack.

mod mangled;
mod signature;

mod kernels;
mod stacks;

pub use kernels::{is_communication, short_kernel_name};
pub use stacks::{in_short, only_passes_on, stack_lines};
