"""Gaussian processes on arrays (Rasmussen and Williams 2006). The default policy and inference both use them.

run      one noisy reading of a function, at some inputs and on some seed
row      the runs that count as one reading: replicates of one setting
block    the rows that met the same seeds, and so share their luck
target   what a run read
"""
