"""The commands. Each is imported only when it is called, so that `--help` is quick."""
