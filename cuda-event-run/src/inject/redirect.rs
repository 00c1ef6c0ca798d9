//! Points the driver's symbols at our wrappers.

use super::loaded_object::{Bookmark, LoadedObject, each_object, each_object_since};
use crate::driver::calls::OWN_CALLS;
use crate::entry_points::{self, WRAPPED, Wrapped};
use crate::process;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;

/// A program may load a driver, find that it does not start, and load another in its place.
pub fn redirect_any_new_driver() {
    if !may_have_new_driver() {
        return;
    }
    let mut is_done = false;
    each_object(|object| is_done |= is_driver(object) && is_redirected(object));
    if is_done {
        return;
    }
    let mut is_whole = true;
    each_object(|object| {
        if is_driver(object) && !std::mem::replace(&mut is_done, true) {
            is_whole &= redirect_definitions(object);
        }
    });
    if is_done {
        // The libraries that were loaded together with the driver may be bound to it already.
        each_object(|object| is_whole &= is_driver(object) || redirect_imports(object));
    }
    if !is_whole {
        process::give_up("the system does not let it change the driver's symbols");
    }
}

/// This runs for each library that is loaded, so it reads only the new ones.
fn may_have_new_driver() -> bool {
    static READ: Mutex<Bookmark> = Mutex::new(Bookmark::START);
    // Waiting could deadlock with the loader's lock, or last for ever in the child of a fork.
    let Ok(mut read) = READ.try_lock() else { return true };
    let mut is_found = false;
    *read = each_object_since(*read, |object| is_found |= is_driver(object));
    is_found
}

pub fn covers_every_driver() -> bool {
    let mut is_whole = true;
    each_object(|object| is_whole &= !is_driver(object) || is_redirected(object));
    is_whole
}

fn is_driver(object: &LoadedObject<'_>) -> bool {
    object.soname() == Some(b"libcuda.so.1")
}

fn wrapper_of(wrapped: &Wrapped) -> usize {
    (wrapped.wrapper)().expose_provenance()
}

fn is_redirected(driver: &LoadedObject<'_>) -> bool {
    let is_ours =
        |name, target| entry_points::find(name).is_some_and(|it| wrapper_of(it) == target);
    driver.definitions().any(|symbol| is_ours(symbol.name, symbol.target))
}

fn redirect_definitions(driver: &LoadedObject<'_>) -> bool {
    let reals = WRAPPED.iter().map(|wrapped| wrapped.real).chain(OWN_CALLS.iter().copied());
    reals.for_each(|real| real.set_address(null_mut()));
    driver.definitions().all(|symbol| {
        let own = OWN_CALLS.iter().copied().find(|real| real.name.as_bytes() == symbol.name);
        let wrapped = entry_points::find(symbol.name);
        for real in own.into_iter().chain(wrapped.map(|wrapped| wrapped.real)) {
            real.set_address(with_exposed_provenance_mut(symbol.target));
        }
        wrapped.is_none_or(|wrapped| driver.point(&symbol, wrapper_of(wrapped)))
    })
}

/// A word that another interposer has supplied stays as it is.
fn redirect_imports(object: &LoadedObject<'_>) -> bool {
    object.imports().all(|import| {
        let is_bound =
            |it: &&Wrapped| import.target != 0 && it.real.address().addr() == import.target;
        let wrapped = entry_points::find(import.name).filter(is_bound);
        wrapped.is_none_or(|wrapped| object.point(&import, wrapper_of(wrapped)))
    })
}
