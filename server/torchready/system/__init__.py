"""The computer that we run on: its GPUs, Pythons, toolchain and files."""
