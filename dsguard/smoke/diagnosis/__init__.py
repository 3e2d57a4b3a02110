"""Finding why a run failed: the cause, the line of code and the record. `dsguard explain` shares the causes."""
