//! Lays a release binary out so that little of it is resident.
//!
//! Linux maps a program in runs of many pages, so busy functions that lie among idle ones keep all
//! of those in memory too. A linker that cannot do what is asked here is simply not asked.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=layout.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_native = variable("HOST") == variable("TARGET");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || !is_native
    {
        return Ok(());
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let script = out.join("layout.ld");
    fs::write(&script, linker_script(include_str!("layout.txt")))?;
    // Packed relocations spare the 1.5 MiB table that the loader reads at each start.
    for argument in [format!("-T{}", script.display()), "-Wl,-z,pack-relative-relocs".to_owned()] {
        if is_supported(&argument, &out)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

/// Each comment in the list begins a group of its own.
fn linker_script(list: &str) -> String {
    let mut groups = String::new();
    for group in list.split('#').filter(|group| group.lines().count() > 1) {
        let sections = |prefix| format!(".text.{prefix}* .text.unlikely.{prefix}*\n");
        groups += &format!("*({})\n", group.lines().skip(1).map(sections).collect::<String>());
    }
    format!("SECTIONS {{ .text.busy : {{ {groups} }} }} INSERT BEFORE .text;\n")
}

/// Whether an empty program links with this argument, and runs.
fn is_supported(argument: &str, out: &Path) -> io::Result<bool> {
    let (source, program) = (out.join("probe.rs"), out.join("probe"));
    fs::write(&source, "fn main() {}")?;
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).arg(source).arg("-o").arg(&program);
    let works = |command: &mut Command| command.output().is_ok_and(|it| it.status.success());
    Ok(works(&mut rustc) && works(&mut Command::new(program)))
}
