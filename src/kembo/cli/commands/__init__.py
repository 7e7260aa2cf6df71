"""One module for each subcommand, or for a pair that shares its work."""
