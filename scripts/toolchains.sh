# shellcheck shell=bash
# What scripts/cross and scripts/package share: the means to build for another target. Source it from the checkout.

tools=$PWD/target/tools
host=$(rustc -vV | sed -n 's/^host: //p')
export PATH=$PATH:$tools/python/bin
# aws-lc would otherwise need NASM for Windows.
export AWS_LC_SYS_PREBUILT_NASM=1

# need COMMAND DEBIAN-PACKAGE…
need() {
    command -v "$1" >/dev/null && return
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        echo "Install $1, which Debian has in: ${*:2}" >&2
        exit 2
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
}

install_python_tools() {
    local pins=(cargo-zigbuild==0.24.1 maturin==1.17.3 uv==0.14.0 ziglang==0.17.1)
    [[ $(cat "$tools/python/.installed" 2>/dev/null) == "${pins[*]}" ]] && return
    python3 -m venv --clear "$tools/python"
    [[ -d $tools/python/Scripts ]] && PATH=$PATH:$tools/python/Scripts
    "$(echo "$tools"/python/*/python)" -m pip install -q --disable-pip-version-check "${pins[@]}"
    echo "${pins[*]}" >"$tools/python/.installed"
}

# Sets `cargo` to the command that builds for a target, and `target_flags` to its flags.
# Where rustup cannot add the target, its standard library is built from source.
prepare_target() {
    local target=$1 built=$1
    cargo=(cargo)
    target_flags=()
    if [[ $host == *-linux-* && $target == *-windows-gnu ]]; then
        need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64
    elif [[ $host == *-linux-* ]]; then
        install_python_tools
        export CARGO_ZIGBUILD_PYTHON_PATH=$tools/python/bin/python
        cargo=(cargo-zigbuild)
        # zig links against this old glibc, whatever the machine has.
        [[ $target == *-linux-gnu ]] && built=$target.2.28
    fi
    if [[ ! -d $(rustc --print sysroot)/lib/rustlib/$target ]] && ! timeout 300 rustup target add "$target" 2>/dev/null; then
        local source=$tools/rust-src/lib/rustlib/src/rust/library
        [[ -d $source ]] || micromamba create -q -y -p "$tools/rust-src" -c conda-forge --no-deps \
            "rust-src=$(rustc -V | cut -d' ' -f2)" >/dev/null
        cargo=(env RUSTC_BOOTSTRAP=1 "__CARGO_TESTS_ONLY_SRC_ROOT=$source" "${cargo[@]}")
        target_flags=("-Zbuild-std=std,panic_unwind")
    fi
    target_flags+=(--locked --target "$built")
}

# in_target SUBCOMMAND ARGUMENT…: runs a Cargo command for the prepared target.
in_target() {
    local command=$1
    [[ $command == build && ${cargo[*]} == *zigbuild ]] && command=zigbuild
    "${cargo[@]}" "$command" "${target_flags[@]}" "${@:2}"
}
