//! Compiles `src/init` on its own, as the small program that is the first process of a sandbox.
//! Starting Doorward's own binary there would add half again to the cost of a command.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(confinable)");
    println!("cargo::rerun-if-changed=src/init");
    let variable = |name: &str| env::var(name).expect("Cargo sets it");
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || !["x86_64", "aarch64"].contains(&variable("CARGO_CFG_TARGET_ARCH").as_str())
    {
        return;
    }
    println!("cargo::rustc-cfg=confinable");
    let status = Command::new(variable("RUSTC"))
        .args(["src/init/mod.rs", "--crate-name=init", "--edition=2024", "--cap-lints=allow"])
        .args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"])
        .arg(format!("--target={}", variable("TARGET")))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg("-o")
        .arg(Path::new(&variable("OUT_DIR")).join("init"))
        .status();
    assert!(status.is_ok_and(|status| status.success()), "src/init does not compile");
}
