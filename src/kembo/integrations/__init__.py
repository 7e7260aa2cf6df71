"""Ways to use kembo from other tools. Each needs its own extra."""
