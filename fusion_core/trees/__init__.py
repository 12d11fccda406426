"""REPTree and its stack: compiled kernels, and the scikit-learn estimators over them."""
