"""Layer models: thin `nn.Module`s over the methods."""
