//! Links the simulated driver as the real one is linked.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    // Its own addresses for its entry points must not be an interposer's.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
}
