"""From a sample and a prior to limits.

The work is in unconstrained coordinates, on the host, with one row for each point. It needs only
values of the density, so a kink or the edge of a support misleads no derivative.
"""
