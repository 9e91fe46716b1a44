"""Loops, run state, transitions, the store and the validator runner."""
