//! What lets the kernel run a library: the path of the loader, and a first instruction.
//!
//! The loader has started the C library by then. Rust's own start is left out, because it would
//! change `SIGPIPE` and reopen closed standard streams, and the program must inherit both as they
//! were. No initialiser of ours runs either, so `std::env::args` is empty.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// Defines the symbol that `build.rs` names as the entry. `call` gives `start` the stack pointer.
macro_rules! entry {
    (loader: $loader:literal, return_register: $register:literal, call: $call:literal) => {
        std::arch::global_asm!(
            ".pushsection .interp, \"a\"",
            concat!(".Lloader: .asciz \"", $loader, "\""),
            ".popsection",
            ".globl cuda_event_entry",
            "cuda_event_entry:",
            // The linker would drop the path if nothing referred to it.
            ".reloc ., BFD_RELOC_NONE, .Lloader",
            // A backtrace ends here.
            ".cfi_startproc",
            concat!(".cfi_undefined ", $register),
            $call,
            ".cfi_endproc",
            start = sym start,
        );
    };
}

#[cfg(target_arch = "x86_64")]
entry!(
    loader: "/lib64/ld-linux-x86-64.so.2",
    return_register: "rip",
    call: "mov rdi, rsp; and rsp, -16; call {start}"
);
#[cfg(target_arch = "aarch64")]
entry!(loader: "/lib/ld-linux-aarch64.so.1", return_register: "x30", call: "mov x0, sp; bl {start}");

/// The stack holds the number of arguments, and then a pointer to each.
unsafe extern "C" fn start(stack: *const *const c_char) -> ! {
    // SAFETY: the kernel has laid the stack out so, and each argument is a C string.
    let words = unsafe {
        let pointers = std::slice::from_raw_parts(stack.add(1), stack.read().addr());
        pointers.iter().map(|word| OsStr::from_bytes(CStr::from_ptr(*word).to_bytes()))
    };
    std::process::exit(super::subcommands::main(words))
}
