"""The statements of the random kernels. control.py says what a part is.

A part is made with the kernel and the feature to dwell on. It may use the kernel's other features.
"""
