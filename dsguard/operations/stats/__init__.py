"""A dataset in figures. These modules import pandas, which takes longer than most checks."""
