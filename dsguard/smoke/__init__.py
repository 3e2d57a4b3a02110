"""The smoke stage: train a few steps in other processes, and diagnose a failure.

Only `probe` and `worker` import torch, and they never run in the process that calls `stage.run_smoke`.
Workers and `dsguard explain` import this file too, so it must not import Arrow.
"""
