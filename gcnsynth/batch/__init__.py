"""Many files into one folder. docs/batch.md gives the rules and the stored formats."""
