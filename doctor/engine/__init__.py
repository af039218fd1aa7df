"""Loads and runs the rules, weighs their answers, and applies the project's policy."""
