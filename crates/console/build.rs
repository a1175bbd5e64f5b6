fn main() {
    // Cargo follows the embedded files by itself, but would miss a new one.
    println!("cargo::rerun-if-changed=assets");
}
