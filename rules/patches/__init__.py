"""Edits to the user's source, by rule. They are guesses until the proof has tried them."""
