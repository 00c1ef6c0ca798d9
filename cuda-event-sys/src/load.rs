//! Opens the libraries, and resolves each function when it is first called.

use std::ffi::{c_char, c_void};
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

pub(crate) static DRIVER: Library =
    Library::new(if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1"] });

pub(crate) static RUNTIME: Library = Library::new(if cfg!(windows) {
    &["cudart64_13.dll", "cudart64_12.dll"]
} else {
    &["libcudart.so.13", "libcudart.so.12"]
});

/// Why a function cannot be called.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadError {
    /// The library could not be opened.
    #[non_exhaustive]
    Library {
        /// Its file name.
        name: &'static str,
        /// What the system's loader said.
        reason: String,
    },
    /// The library is too old to have the function.
    #[non_exhaustive]
    Symbol {
        /// The library's file name.
        library: &'static str,
        /// The function's name.
        name: &'static str,
    },
    /// This crate binds no function of that name.
    Unknown(String),
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library { name, reason } => write!(f, "could not load {name}: {reason}"),
            Self::Symbol { library, name } => write!(f, "{library} has no {name}"),
            Self::Unknown(name) => write!(f, "cuda-event-sys does not bind {name:?}"),
        }
    }
}

impl std::error::Error for LoadError {}

pub(crate) fn resolve(entries: &[&Entry], function: &str) -> Result<&'static str, LoadError> {
    let entry = entries
        .iter()
        .find(|entry| entry.name == function || entry.symbols.contains(&function))
        .ok_or_else(|| LoadError::Unknown(function.into()))?;
    if entry.linked { Ok(entry.symbols[0]) } else { entry.find().map(|(symbol, _)| symbol) }
}

pub(crate) struct Library {
    files: &'static [&'static str],
    opened: OnceLock<Result<(&'static str, libloading::Library), LoadError>>,
}

impl Library {
    const fn new(files: &'static [&'static str]) -> Self {
        Self { files, opened: OnceLock::new() }
    }

    fn open(&self) -> Result<(&'static str, libloading::Library), LoadError> {
        let mut reasons = Vec::new();
        for file in self.files {
            // SAFETY: NVIDIA's libraries have initialisers that may run on any thread.
            match unsafe { libloading::Library::new(file) } {
                Ok(library) => return Ok((file, library)),
                Err(error) => reasons.push(error.to_string()),
            }
        }
        Err(LoadError::Library { name: self.files[0], reason: reasons.join("; ") })
    }
}

pub(crate) struct Entry {
    name: &'static str,
    library: &'static Library,
    /// Newest first, all with one signature.
    symbols: &'static [&'static str],
    linked: bool,
    address: AtomicPtr<c_void>,
}

pub(crate) enum Missing {
    Library,
    Symbol,
}

impl Entry {
    pub const fn new(
        name: &'static str,
        library: &'static Library,
        symbols: &'static [&'static str],
        linked: bool,
    ) -> Self {
        Self { name, library, symbols, linked, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    #[inline]
    pub fn address(&self) -> Result<*mut c_void, Missing> {
        let address = self.address.load(Ordering::Acquire);
        if address.is_null() { self.first_call() } else { Ok(address) }
    }

    #[cold]
    fn first_call(&self) -> Result<*mut c_void, Missing> {
        let (_, address) = self.find().map_err(|error| match error {
            LoadError::Library { .. } => Missing::Library,
            _ => Missing::Symbol,
        })?;
        self.address.store(address, Ordering::Release);
        Ok(address)
    }

    fn find(&self) -> Result<(&'static str, *mut c_void), LoadError> {
        let opened = self.library.opened.get_or_init(|| self.library.open());
        let (file, library) = opened.as_ref().map_err(Clone::clone)?;
        self.symbols
            .iter()
            .find_map(|symbol| {
                // SAFETY: only the address is read; the caller gives it its type.
                let address = unsafe { library.get::<*mut c_void>(symbol.as_bytes()) }.ok()?;
                Some((*symbol, *address))
            })
            .ok_or(LoadError::Symbol { library: file, name: self.name })
    }
}

/// What a function returns when it could not be loaded.
pub(crate) trait Unavailable {
    fn because(missing: Missing) -> Self;
}

impl Unavailable for *const c_char {
    fn because(_: Missing) -> Self {
        c"libcudart could not be loaded".as_ptr()
    }
}
