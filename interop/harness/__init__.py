"""What the suites share: starting mcpool and real servers, and running real clients."""
