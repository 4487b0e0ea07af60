"""Discriminant adaptive nearest neighbours (Hastie and Tibshirani, IEEE PAMI 18(6), 1996).

`metric` fits a metric to a query's Euclidean neighbourhood, and `search` finds the rows of the
whole training set that are nearest in it.
"""
