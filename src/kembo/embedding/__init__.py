"""The outcome's distribution at a control, as atoms with weights."""
