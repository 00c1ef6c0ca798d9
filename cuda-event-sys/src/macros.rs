//! Expands the generated tables into functions that are linked or loaded.

macro_rules! functions {
    ($($linkage:ident $library:ident [$symbol:literal $(, $older:literal)*]
       fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        mod entries {
            use crate::load::{DRIVER, Entry, RUNTIME};
            $(pub static $name: Entry = Entry::new(
                stringify!($name), &$library, &[$symbol $(, $older)*], is_linked!($linkage),
            );)*
        }

        pub(crate) static ENTRIES: &[&crate::load::Entry] = &[$(&entries::$name),*];

        $(
            #[doc = concat!("Calls `", $symbol, "`", $(", or `", $older, "` on older drivers",)* ".")]
            ///
            /// # Safety
            ///
            /// The arguments must meet NVIDIA's contract for that entry point.
            #[inline]
            pub unsafe extern "C" fn $name($($arg: $type),*) -> $output {
                call!($linkage $symbol $name($($arg: $type),*) -> $output)
            }
        )*
    };
}

macro_rules! is_linked {
    (linkable) => {
        cfg!(linked)
    };
    (loaded) => {
        false
    };
}

macro_rules! call {
    (linkable $symbol:literal $name:ident($($arg:ident: $type:ty),*) -> $output:ty) => {{
        #[cfg(linked)]
        {
            unsafe extern "C" {
                #[link_name = $symbol]
                fn entry($($arg: $type),*) -> $output;
            }
            // SAFETY: the caller keeps the entry point's contract.
            unsafe { entry($($arg),*) }
        }
        #[cfg(not(linked))]
        call!(loaded $symbol $name($($arg: $type),*) -> $output)
    }};
    (loaded $symbol:literal $name:ident($($arg:ident: $type:ty),*) -> $output:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $output;
        match entries::$name.address() {
            // SAFETY: each of the entry's symbols has this signature, its library is never
            // unloaded, and the caller keeps its contract.
            Ok(address) => unsafe {
                ::core::mem::transmute::<*mut ::core::ffi::c_void, Function>(address)($($arg),*)
            },
            Err(missing) => crate::load::Unavailable::because(missing),
        }
    }};
}

macro_rules! code_names {
    ($type:ident: $($name:ident)*) => {
        impl $type {
            /// Returns the constant's name, or `None` for a code that the bindings do not know.
            pub fn name(self) -> Option<&'static str> {
                const NAMES: &[($type, &str)] = &[$(($type::$name, stringify!($name))),*];
                NAMES.iter().find(|(code, _)| *code == self).map(|(_, name)| *name)
            }
        }
    };
}
