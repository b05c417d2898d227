"""From beliefs to verdicts that keep a promised precision."""
