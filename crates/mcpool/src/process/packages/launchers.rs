//! The programs that fetch a package and run it, and the options of each.
//!
//! The lists are those of npm 11, pnpm 10, Bun, uv 0.13 and pipx, with their hidden aliases. A
//! missing option is safe: it makes a command ambiguous, and then each reading is checked.

use super::Ecosystem;

/// One way to run a package. Each list has spaces between its options.
pub(super) struct Launcher {
    pub programs: &'static [&'static str],
    /// The words that must follow the program, each with its other spellings.
    pub subcommands: &'static [&'static [&'static str]],
    pub ecosystem: Ecosystem,
    /// Whether the first positional argument is a package, unless an option names that.
    pub runs_package: bool,
    /// Whether the launcher also reads the options that follow that argument, up to a `--`.
    pub reads_later_options: bool,
    /// The options whose value is the package to run.
    pub package_options: &'static str,
    /// The options whose value is further packages.
    pub extra_options: &'static str,
    /// The other options that take a value.
    pub value_options: &'static [&'static str],
    /// The options that take none.
    pub flags: &'static [&'static str],
}

/// What an option is to a launcher.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OptionKind {
    Package,
    Extra,
    Value,
    Flag,
}

impl Launcher {
    /// The kind of an option, if it is known.
    pub fn kind_of(&self, option: &str) -> Option<OptionKind> {
        let has = |list: &&str| list.split_whitespace().any(|known| known == option);
        let is_negation = self.ecosystem == Ecosystem::Npm && option.starts_with("--no-");
        match () {
            () if has(&self.package_options) => Some(OptionKind::Package),
            () if has(&self.extra_options) => Some(OptionKind::Extra),
            () if is_negation || self.flags.iter().any(has) => Some(OptionKind::Flag),
            () => self.value_options.iter().any(has).then_some(OptionKind::Value),
        }
    }

    /// Whether an unknown option may be short for one that names packages, as npm and pipx allow.
    pub fn may_name_packages(&self, option: &str) -> bool {
        let name = option.trim_start_matches('-');
        let known = [self.package_options, self.extra_options].map(str::split_whitespace);
        let mut known = known.into_iter().flatten();
        !name.is_empty() && known.any(|known| known.trim_start_matches('-').starts_with(name))
    }
}

const NPX: Launcher = Launcher {
    programs: &["npx"],
    subcommands: &[],
    ecosystem: Ecosystem::Npm,
    runs_package: true,
    reads_later_options: false,
    package_options: "--package -p",
    extra_options: "",
    value_options: &[NPM_VALUES, "--npm --node-arg -n"],
    flags: &[NPM_FLAGS, "--always-spawn --ignore-existing --shell-auto-fallback"],
};

const PNPX: Launcher = Launcher {
    programs: &["pnpx", "pnx"],
    package_options: "--package",
    value_options: &[NPM_VALUES, PNPM_VALUES],
    flags: &[NPM_FLAGS, "--shell-mode -c --workspace-root -w --recursive -r --stream --use-stderr"],
    ..NPX
};

const BUNX: Launcher = Launcher {
    programs: &["bunx"],
    value_options: &["--cwd --env-file --minimum-release-age --registry --ca --cafile"],
    flags: &["--bun -b --trust --ignore-scripts --verbose --silent --yes -y"],
    ..NPX
};

const UVX: Launcher = Launcher {
    programs: &["uvx"],
    subcommands: &[],
    ecosystem: Ecosystem::PyPi,
    runs_package: true,
    reads_later_options: false,
    package_options: "--from",
    extra_options: "--with -w",
    value_options: &[UV_VALUES],
    flags: &[UV_FLAGS],
};

pub(super) const LAUNCHERS: &[Launcher] = &[
    NPX,
    Launcher {
        programs: &["npm"],
        subcommands: &[&["exec", "exe", "x"]],
        reads_later_options: true,
        package_options: "--package",
        value_options: &[NPM_VALUES],
        flags: &[NPM_FLAGS, "-p -n"],
        ..NPX
    },
    PNPX,
    Launcher { programs: &["pnpm"], subcommands: &[&["dlx"]], ..PNPX },
    Launcher {
        programs: &["yarn"],
        subcommands: &[&["dlx"]],
        value_options: &["--cwd"],
        flags: &["--quiet -q"],
        ..NPX
    },
    BUNX,
    Launcher { programs: &["bun"], subcommands: &[&["x", "exec"]], ..BUNX },
    UVX,
    Launcher { programs: &["uv"], subcommands: &[&["tool"], &["run", "uvx"]], ..UVX },
    Launcher {
        programs: &["uv"],
        subcommands: &[&["run"]],
        runs_package: false,
        package_options: "",
        value_options: &[UV_VALUES, UV_RUN_VALUES],
        flags: &[UV_FLAGS, UV_RUN_FLAGS],
        ..UVX
    },
    Launcher {
        programs: &["pipx"],
        subcommands: &[&["run"]],
        package_options: "--spec",
        extra_options: "--with",
        value_options: &[
            "--python --python-args --fetch-python --pip-args --index-url -i --backend",
        ],
        flags: &[PIPX_FLAGS],
        ..UVX
    },
];

const NPM_VALUES: &str = "--_auth --access --allow-directory --allow-file --allow-git \
    --allow-remote --allow-scripts --also --audit-level --auth-type --before --enjoy-by --ca \
    --cache --cache-max --cache-min --cafile --call -c --cert --cidr --cpu --depth --diff \
    --diff-dst-prefix --diff-src-prefix --diff-unified --editor --expect-result-count --expires \
    --fetch-retries --fetch-retry-factor --fetch-retry-maxtimeout --fetch-retry-mintimeout \
    --fetch-timeout --git --globalconfig --heading --https-proxy --include --init-author-email \
    --init-author-name --init-author-url --init-license --init-module --init-type --init-version \
    --install-strategy --key --libc --local-address --location -L --lockfile-version --loglevel \
    --logs-dir --logs-max --maxsockets --message -m --min-release-age --min-release-age-exclude \
    --name --node-gyp --node-options --noproxy --omit --only --orgs --orgs-permission --os --otp \
    --pack-destination --packages --packages-and-scopes-permission --password --prefix -C --preid \
    --provenance-file --proxy --registry --reg --replace-registry-host --save-prefix --sbom-format \
    --sbom-type --scope --scopes --script-shell --searchexclude --searchlimit --searchopts \
    --searchstaleness --shell --tag --tag-version-prefix --token-description --umask --user-agent \
    --userconfig --viewer --which --workspace -w";

const NPM_FLAGS: &str = "--yes -y --no --quiet -q --silent -s --verbose -d -dd -ddd --all -a \
    --audit --bin-links --dangerously-allow-all-scripts --dev --dry-run --engine-strict --force -f \
    --foreground-scripts --fund --global -g --global-style --if-present --ignore-scripts \
    --include-workspace-root --install-links --json --legacy-bundling --legacy-peer-deps --link \
    --local --long -l --offline --optional --package-lock --package-lock-only --parseable \
    --prefer-dedupe --prefer-offline --prefer-online --production --progress --save --save-exact \
    --shrinkwrap --strict-allow-scripts --strict-peer-deps --strict-ssl --timing --unicode \
    --update-notifier --workspaces --ws -ws --workspaces-update";

const PNPM_VALUES: &str = "--allow-build --reporter --dir --filter -F --store-dir --cache-dir";

const UV_VALUES: &str = "--with-editable --with-requirements --constraints --constraint -c \
    --build-constraints --build-constraint -b --overrides --override --env-file --index \
    --default-index --index-url -i --extra-index-url --find-links -f --upgrade-package -P \
    --upgrade-group --reinstall-package --index-strategy --keyring-provider --resolution \
    --prerelease --prerelease-package --fork-strategy --config-setting --config-settings -C \
    --config-settings-package --no-build-isolation-package --exclude-newer --exclude-newer-package \
    --link-mode --no-sources-package --no-build-package --no-binary-package --refresh-package \
    --python -p --python-platform --python-preference --python-fetch --torch-backend --cache-dir \
    --color --allow-insecure-host --trusted-host --preview-features --preview-feature --directory \
    --project --config-file --generate-shell-completion";

const UV_FLAGS: &str = "--isolated --no-env-file --no-index --upgrade -U --no-upgrade --reinstall \
    --force-reinstall --no-reinstall --pre --build-isolation --no-build-isolation \
    --compile-bytecode --compile --no-compile-bytecode --no-compile --no-sources --build --no-build \
    --binary --no-binary --require-build-hashes --no-require-build-hashes --refresh --no-refresh \
    --lfs --show-resolution --no-cache -n --managed-python --no-managed-python \
    --allow-python-downloads --no-python-downloads --quiet -q --verbose -v --no-color --native-tls \
    --no-native-tls --system-certs --no-system-certs --offline --no-offline --preview --no-preview \
    --show-settings --no-progress --no-installer-metadata --no-config";

const UV_RUN_VALUES: &str =
    "--extra --no-extra --group --no-group --only-group --package --no-editable-package";

const UV_RUN_FLAGS: &str = "--frozen --locked --active --exact --no-sync --no-project --no-dev \
    --all-extras --all-groups --all-packages --no-editable --module -m --script -s --gui-script \
    --only-dev --no-default-groups";

const PIPX_FLAGS: &str = "--quiet -q --verbose -v --global --skip-maintenance --no-cache --refresh \
    --no-path-check --path --pypackages --fetch-missing-python --system-site-packages --editable -e";
