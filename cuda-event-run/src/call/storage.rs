//! Keeps one value for each thread.
//!
//! A `thread_local!` with a destructor takes the loader's lock at its first use. That deadlocks if
//! a library's constructor is waiting for the thread. It is also gone before the program's own
//! destructors run, and those often destroy a stream or a context.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

thread_local! {
    static VALUE: Cell<*mut c_void> = const { Cell::new(null_mut()) };
}

/// Returns `None` inside another call of this function.
///
/// # Safety
///
/// Every call must be for the same `T`.
#[inline]
pub unsafe fn with<T, R>(new: fn() -> T, use_it: impl FnOnce(&mut T) -> R) -> Option<R> {
    let value = Some(VALUE.get()).filter(|it| !it.is_null()).unwrap_or_else(|| store(new()));
    // SAFETY: it is the box that `store` made on this thread, which lives until `free` runs.
    let value = unsafe { &*value.cast::<RefCell<T>>() };
    Some(use_it(&mut *value.try_borrow_mut().ok()?))
}

#[cold]
fn store<T>(value: T) -> *mut c_void {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let value = Box::into_raw(Box::new(RefCell::new(value))).cast();
    // SAFETY: the pointer is to a local, and `free` gets a box of the type that it expects.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, Some(free::<T>)) == 0).then_some(key);
        KEY.get_or_init(create).inspect(|key| _ = libc::pthread_setspecific(*key, value));
    }
    VALUE.set(value);
    value
}

/// A later destructor's call stores a new value, which the system then frees too.
unsafe extern "C" fn free<T>(value: *mut c_void) {
    VALUE.set(null_mut());
    // SAFETY: the system passes what `store` gave it, once.
    drop(unsafe { Box::from_raw(value.cast::<RefCell<T>>()) });
}
