"""dsguard's own training processes: the built-in detector, `--model`, and the doctor's trials.

`--python` runs them where there may be only Python 3.8 and torch. So what `--model` needs may import nothing but
those, the probe and `planning.plan`.
"""
