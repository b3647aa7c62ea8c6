"""Training the residual network. The only package that imports torch."""
