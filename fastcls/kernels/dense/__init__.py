"""Layers of weights: linear scores, and a network's forward and backward passes.

With no hidden layer, a network is multinomial logistic regression.
"""
