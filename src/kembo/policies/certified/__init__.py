"""The published rules, with the user's own kernels and constants. docs/theory.md states each guarantee."""
