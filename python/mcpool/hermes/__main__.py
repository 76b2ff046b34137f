"""`python -m mcpool.hermes ARGS` is the `hermes` command with mcpool installed."""

import sys

from mcpool.hermes import install

if __name__ == "__main__":
    # This import comes first because it applies `--profile`.
    from hermes_cli.main import main

    install()
    sys.exit(main())
