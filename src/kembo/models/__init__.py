"""An output's distribution at any control, and beliefs about its functionals. See docs/default.md."""
