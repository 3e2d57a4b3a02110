"""dsguard's own training processes: the built-in detector, `--model`, and the doctor's trials."""
