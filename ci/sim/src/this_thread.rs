//! What the driver keeps for each thread: its stack of contexts, and its capture mode.

use crate::{Handle, green_of};
use std::cell::{Cell, RefCell};

pub const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

thread_local! {
    pub static STACK: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
    pub static MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

pub fn current_handle() -> Option<Handle> {
    STACK.try_with(|stack| stack.borrow().last().copied()).ok().flatten()
}

pub fn current_green() -> Option<Handle> {
    current_handle().and_then(green_of)
}

pub fn is_relaxed() -> bool {
    MODE.get() == RELAXED
}
