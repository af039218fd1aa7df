"""Pure builders of fixes."""
