- id: dsguard
  name: dsguard
  description: Check an object detection dataset for what would crash or spoil training.
  language: python
  entry: dsguard check
  args: [.]
  # Leaks and class lists are a matter of the whole dataset, and pre-commit names no file for a deletion.
  pass_filenames: false
  always_run: true
