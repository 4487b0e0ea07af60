"""Linear models: their scores, products with the data, and the linear SVM's solvers."""
