//! Development tasks: the demo, the tests, the benchmark, the reference and release archives.

fn main() {}
