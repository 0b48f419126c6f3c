"""The GCN assembly kernel: its build, its HIP launch and its emulator."""
