"""The limits of many data sets at once, by the climbs and the rules that one posterior uses.

A point has one more coordinate, which names its data set and which no frame moves. Each limit has
an error estimate, and a data set that is in any doubt is left to the code for one posterior.
"""
