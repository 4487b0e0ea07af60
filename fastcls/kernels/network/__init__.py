"""Feed-forward networks. With no hidden layer, one is multinomial logistic regression.

- `layout`: parameters and activations in flat, padded arrays.
- `passes`: forward and backward over a few rows, on the register tile.
- `batch`: outputs, and the loss and gradient, over all rows.
- `descent`: epochs of SGD and Adam.
"""
