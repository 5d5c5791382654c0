fn main() {
    // Queue threads run this library's code, so a loader's dlclose must not unmap it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
