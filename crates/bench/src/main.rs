//! Measures mcpool beside nginx and the crate `mcp-proxy`. `scripts/bench` builds and runs it.

#[cfg(target_os = "linux")]
mod linux;

// The system allocator maps and unmaps each large reply, which would slow the driver.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    linux::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!(
        "the benchmark needs Linux: it pins processes to cores and reads their CPU clocks"
    )
}
