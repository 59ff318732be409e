"""How a model is fitted: by gradient descent, or in one shot."""
