"""Deciding what a run trains on. The workers import `plan`, so neither it nor this file may import Arrow."""
