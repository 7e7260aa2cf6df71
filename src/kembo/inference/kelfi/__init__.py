"""Kernel embedding likelihood-free inference (Hsu and Ramos 2019), as published."""
