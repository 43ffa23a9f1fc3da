"""Moments of a score, by quadrature or summation that adapts to each density.

The peaks, kinks and censoring limits of a density are its anchors. An arm runs each way from each
anchor, and is integrated panel by panel, each as wide as its error allows.
"""
