"""Berger and Bernardo's reference prior, for ordered groups of parameters.

Let dⱼ be the determinant of the information about groups j and later, and hⱼ = dⱼ / dⱼ₊₁. On a
box, each group in turn, from the last, gets the conditional density proportional to
exp(E[log hⱼ] / 2), with the mean taken over the later groups. The prior is the limit of their
product, relative to its value at one point, as the boxes grow.
"""
